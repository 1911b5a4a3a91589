#include "daemon/timing.h"

#include <assert.h>
#include <x86intrin.h>

#define RATE_SPAN_NS 100000
#define RATE_READINGS 4

uint64_t timing_cycles(void)
{
    _mm_lfence();
    uint64_t cycles = __rdtsc();
    _mm_lfence();
    return cycles;
}

/* Both clocks at one moment: of a few readings, the one that was least stretched. */
static void read_both(uint64_t *ns, uint64_t *cycles)
{
    uint64_t narrowest = UINT64_MAX;
    for (int i = 0; i < RATE_READINGS; i++) {
        uint64_t before = timing_cycles(), now_ns = os_now_ns(), width = timing_cycles() - before;
        if (width < narrowest) {
            narrowest = width;
            *ns = now_ns;
            *cycles = before + width / 2;
        }
    }
}

double timing_cycles_per_ns(void)
{
    uint64_t start_ns = 0, start = 0, end_ns = 0, end = 0;
    read_both(&start_ns, &start);
    do
        read_both(&end_ns, &end);
    while (end_ns - start_ns < RATE_SPAN_NS);
    return (double)(end - start) / (double)(end_ns - start_ns);
}

uint64_t timing_k_best(void (*span)(void *context), void *context, struct k_best rule)
{
    assert(rule.k >= 1 && rule.k <= TIMING_MAX_K && rule.max_tries >= 1);
    uint64_t best[TIMING_MAX_K + 1] = { 0 }; /* ascending */
    for (unsigned tries = 0; tries < rule.max_tries; tries++) {
        uint64_t start = timing_cycles();
        span(context);
        uint64_t took = timing_cycles() - start;
        unsigned at = tries < rule.k ? tries : rule.k;
        for (; at > 0 && best[at - 1] > took; at--)
            best[at] = best[at - 1];
        best[at] = took;
        if (tries + 1 >= rule.k &&
            (double)best[rule.k - 1] <= (double)best[0] * (1 + rule.tolerance))
            break;
    }
    return best[0];
}

static uint64_t to_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_usec * 1000;
}

struct timing timing_of_usage(uint64_t wall_ns, const struct rusage *usage)
{
    return (struct timing){ wall_ns, to_ns(usage->ru_utime), to_ns(usage->ru_stime) };
}

bool timing_process_cpu_ns(pid_t pid, uint64_t *cpu_ns)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return false;
    *cpu_ns = os_to_ns(used);
    return true;
}
