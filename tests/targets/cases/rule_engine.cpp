// Filter rules are small byte-code programs, held by shared_ptr and replaced on reload.
// evaluate() keeps only a raw pointer once it has unlocked. A reload during evaluation frees the
// program under it; the bytes are still there, so only a heap checker notices.
#include <array>
#include <cstdio>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>

enum Op { Add, Sub, Mul, Div, Mod, And, Or, Xor, Shl, Shr, Min, Max, Neg, Reject, Halt };

struct Insn {
    Op op;
    long arg;
};

struct Program {
    char name[32];
    std::array<Insn, 6> code;
};

static std::mutex current_lock;
static std::shared_ptr<const Program> current;

__attribute__((noinline)) static long evaluate(long acc)
{
    std::unique_lock<std::mutex> guard(current_lock);
#ifdef FIXED
    std::shared_ptr<const Program> program = current;
#else
    const Program *program = current.get(); // RACE
#endif
    guard.unlock();
    for (size_t pc = 0; pc < program->code.size(); pc++) {
        const Insn insn = program->code[pc]; // RACE
        switch (insn.op) {                   // RACE
        case Add:
            acc += insn.arg;
            break;
        case Sub:
            acc -= insn.arg;
            break;
        case Mul:
            acc *= insn.arg;
            break;
        case Div:
            acc /= insn.arg ? insn.arg : 1;
            break;
        case Mod:
            acc %= insn.arg ? insn.arg : 1;
            break;
        case And:
            acc &= insn.arg;
            break;
        case Or:
            acc |= insn.arg;
            break;
        case Xor:
            acc ^= insn.arg;
            break;
        case Shl:
            acc <<= insn.arg & 7;
            break;
        case Shr:
            acc >>= insn.arg & 7;
            break;
        case Min:
            acc = acc < insn.arg ? acc : insn.arg;
            break;
        case Max:
            acc = acc > insn.arg ? acc : insn.arg;
            break;
        case Neg:
            acc = -acc;
            break;
        case Reject:
            if (acc > insn.arg)
                throw std::range_error("score over limit");
            break;
        case Halt:
            return acc;
        }
    }
    return acc;
}

static void install(long limit)
{
    auto fresh = std::make_shared<const Program>(Program{
        "spam-score",
        { { { Mul, 3 }, { Add, 4 }, { Reject, limit }, { Xor, 5 }, { Max, 1 }, { Halt, 0 } } } });
    std::lock_guard<std::mutex> guard(current_lock);
    current = std::move(fresh); // RACE
}

int main()
{
    install(100);
    std::thread reloader([] { install(200); });
    long total = 0, rejected = 0;
    for (long input : { 7, 21, 900 }) {
        try {
            total += evaluate(input);
        } catch (const std::range_error &) {
            rejected++;
        }
    }
    reloader.join();
    std::printf("total %ld, rejected %ld\n", total, rejected);
    return 0;
}
