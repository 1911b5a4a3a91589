/* Programs for causal profiles. The tests find lines by their comments. */
#include <stdatomic.h>

#include "scenario.h"

#ifdef WITH_COZ
#include <coz.h>
#else
#define COZ_PROGRESS
#define COZ_PROGRESS_NAMED(name)
#define COZ_BEGIN(name)
#define COZ_END(name)
#endif

/* All of the loop belongs to the line that uses this. */
#define WORK(rounds)                                    \
    for (long left = (rounds), x = 3; left > 0; left--) \
    __asm__ volatile("imul %0, %0" : "+r"(x))

static volatile long tally;

SCENARIO(one_thread)
{
    static char block[1 << 20];
    void *(*volatile fill)(void *, int, size_t) = memset;
    WORK(50000000); /* OWN */
    for (int i = 0; i < 2000; i++)
        fill(block, i, sizeof block); /* LIBRARY */
}

__attribute__((noinline)) static void helper(void)
{
    WORK(50000000); /* HELPER */
}

static void *call_helper(void *unused)
{
    helper(); /* CALLER */
    tally++;
    return unused;
}

static void *work_beside(void *unused)
{
    WORK(50000000); /* BESIDE */
    return unused;
}

SCENARIO(two_threads)
{
    run_pair(call_helper, work_beside);
}

static void *serve(void *unused)
{
    for (long request = 0; tally >= 0; request++) {
        COZ_BEGIN("request");
        WORK(500000); /* SERVE */
        COZ_END("request");
        tally++; /* EVERY */
        COZ_PROGRESS;
        if (request % 4 == 0) {
            tally++; /* FOURTH */
            COZ_PROGRESS_NAMED("<fourth>\t&");
        }
        if (tally < 0)
            puts("overflow"); /* NEVER */
    }
    return unused;
}

SCENARIO(endless)
{
    run_threads(2, serve);
}

SCENARIO(marks_once)
{
    WORK(50000000);
    tally++; /* ONCE */
    COZ_PROGRESS;
}

SCENARIO(brief)
{
}

SCENARIO(fails)
{
    fputs("first\nout of luck\n", stderr);
    exit(7);
}

SCENARIO(sleeps)
{
    sleep_ns(30 * MS);
}

/* Each of the next two adds a line to the file `delays`: the time that a thread has lost, over the
 * processor time that the hot line has had meanwhile. Load can only make that greater. */
static atomic_bool is_done;

static void *stay_hot(void *unused)
{
    while (!is_done)
        WORK(1000000); /* HOT */
    return unused;
}

static void measure_loss(int64_t (*spend)(void))
{
    pthread_t hot = start(stay_hot, NULL);
    clockid_t hot_clock;
    CHECK(pthread_getcpuclockid(hot, &hot_clock) == 0);
    int64_t began_ns = now_ns(CLOCK_MONOTONIC), hot_ns = now_ns(hot_clock);
    int64_t spent_ns = spend();
    hot_ns = now_ns(hot_clock) - hot_ns;
    int64_t lost_ns = now_ns(CLOCK_MONOTONIC) - began_ns - spent_ns;
    is_done = true;
    join(hot);
    FILE *delays = fopen("delays", "a");
    CHECK(delays && fprintf(delays, "%f\n", (double)lost_ns / (double)hot_ns) > 0 &&
          fclose(delays) == 0);
}

static int64_t compute(void)
{
    int64_t began_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
    WORK(100000000);
    return now_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

static int64_t sleep_a_while(void)
{
    sleep_ns(200 * MS);
    return 200 * MS;
}

SCENARIO(computes_beside_a_hot_line)
{
    measure_loss(compute);
}

SCENARIO(sleeps_beside_a_hot_line)
{
    measure_loss(sleep_a_while);
}
