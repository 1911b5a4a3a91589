// Correct uses of the C++ runtime across threads.
#include <atomic>
#include <future>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>

#include "../scenario.h"

static std::atomic<int> destroyed;

struct Counted {
    ~Counted()
    {
        destroyed++;
    }
};

[[gnu::noinline]] static int throw_from(int depth)
{
    Counted counted;
    if (depth == 0)
        throw std::runtime_error("from below");
    return throw_from(depth - 1) + 1;
}

SCENARIO(exceptions_cross_threads)
{
    std::future<int> results[] = { std::async(std::launch::async, throw_from, 2),
                                   std::async(std::launch::async, throw_from, 2) };
    int caught = 0;
    for (auto &result : results) {
        try {
            result.get();
        } catch (const std::runtime_error &error) {
            caught += std::string(error.what()) == "from below";
        }
    }
    CHECK(caught == 2 && destroyed == 6);
}

static void *draw_numbers(void *unused)
{
    std::random_device device;
    unsigned first = device(), differences = 0;
    for (int i = 0; i < 4; i++)
        differences |= device() ^ first;
    CHECK(differences);
    printf("%u\n", first); // output is part of what a restarted run must repeat
    return unused;
}

SCENARIO(random_device)
{
    run_threads(2, draw_numbers);
}

SCENARIO(shared_and_thread_local_objects)
{
    auto shared = std::make_shared<Counted>();
    auto work = [](std::shared_ptr<Counted> mine) {
        static const std::string built_once(100, 'x');
        thread_local Counted own;
        CHECK(built_once.size() == 100);
        mine.reset();
    };
    std::thread first(work, shared), second(work, shared);
    shared.reset();
    first.join();
    second.join();
    CHECK(destroyed == 3);
}
