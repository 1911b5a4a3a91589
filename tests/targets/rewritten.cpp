// Exceptions that pass through code which runs from a copy. It prints how often tick() was called.
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

static volatile long ticks;

extern "C" __attribute__((noinline, noipa)) void tick()
{
    ticks = ticks + 1;
}

namespace
{

struct Ticker {
    ~Ticker()
    {
        tick();
    }
};

__attribute__((noinline, noipa)) long descend(long value, int depth) // NOLINT(misc-no-recursion)
{
    Ticker ticker;
    if (depth == 0 && value % 3 == 0)
        throw std::out_of_range("a multiple of three");
    return depth == 0 ? value : descend(value, depth - 1) + 1;
}

} // namespace

int main()
{
    const char *text = std::getenv("ROUNDS");
    long count = (text != nullptr ? std::strtol(text, nullptr, 10) : 1000) / 300 * 3;
    long caught = 0;
    for (long i = 0; i < count; i++) {
        try {
            if (descend(i, 2) != i + 2)
                return 1;
        } catch (const std::out_of_range &) {
            caught++;
        }
    }
    std::printf("%ld\n", ticks);
    return caught * 3 == count && ticks == count * 3 ? 0 : 1;
}
