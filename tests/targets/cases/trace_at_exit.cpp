// A process-wide trace buffer lives in a function-local static; a detached thread records to it.
// Nothing waits for that thread. If it records after the static's destructor has unmapped the
// buffer but before the process is gone, it writes to unmapped memory.
#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

class TraceBuffer
{
  public:
    TraceBuffer()
    {
        void *p = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (p == MAP_FAILED)
            std::exit(2);
        events_ = static_cast<unsigned *>(p);
    }
    ~TraceBuffer()
    {
        munmap(events_, kBytes); // RACE
    }
    void record(unsigned event)
    {
        events_[next_.fetch_add(1) % (kBytes / sizeof event)] = event; // RACE
    }

  private:
    static constexpr size_t kBytes = 4096;
    unsigned *events_;
    std::atomic<size_t> next_{ 0 };
};

static TraceBuffer &trace()
{
#ifdef FIXED
    static TraceBuffer &buffer = *new TraceBuffer;
#else
    static TraceBuffer buffer;
#endif
    return buffer;
}

static unsigned digest(unsigned rounds)
{
    unsigned h = 2166136261u;
    for (unsigned i = 0; i < rounds; i++)
        h = (h ^ i) * 16777619u;
    return h;
}

int main()
{
    trace().record(1);
    std::thread([] { trace().record(digest(8000000)); }).detach();

    trace().record(2);
    std::puts("nothing to do");
    return 0;
}
