#include "daemon/profile/sampling_cost.h"

#include "daemon/os.h"
#include "schedules/base/memory.h"

#define TRIALS 15
#define TICKING_HZ 5000
#define LONGEST_SPIN_NS 400000 /* two of those ticks */
#define SHORTEST_GAP_NS 500    /* many times longer than reading the clock */
#define NAP_NS 10000

/* The first gap in a loop that only reads the clock. */
static uint64_t time_interruption(void)
{
    uint64_t began_ns = os_now_ns(), last_ns = began_ns, now_ns;
    while ((now_ns = os_now_ns()) - last_ns < SHORTEST_GAP_NS &&
           now_ns - began_ns < LONGEST_SPIN_NS)
        last_ns = now_ns;
    return now_ns - last_ns;
}

static uint64_t time_switch(void)
{
    uint64_t began_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    nanosleep(&(struct timespec){ 0, NAP_NS }, NULL);
    return os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

static int compare_times(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t median_ns(uint64_t (*trial)(void))
{
    uint64_t times[TRIALS];
    for (size_t i = 0; i < TRIALS; i++)
        times[i] = trial();
    qsort(times, TRIALS, sizeof *times, compare_times);
    return times[TRIALS / 2];
}

bool sampling_cost_measure(struct kernel_sampler *sampler, struct kernel_sampler_counts counts,
                           uint64_t *cost_ns, struct error *err)
{
    uint64_t plain_switch_ns = median_ns(time_switch);
    bool is_attached =
        kernel_sampler_attach(sampler, gettid(), TICKING_HZ, (struct sample_sink){ 0 }, err);
    if (is_attached) {
        uint64_t switch_ns = median_ns(time_switch);
        *cost_ns = counts.ticks * median_ns(time_interruption) +
                   counts.switches * (MAX(switch_ns, plain_switch_ns) - plain_switch_ns);
    }
    kernel_sampler_detach(sampler);
    return is_attached;
}
