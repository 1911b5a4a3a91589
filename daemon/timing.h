/* How racefuzz times things. A short span is counted in cycles, and repeated until its K best times
 * agree, since a disturbance can only make it longer. A long one is read from the monotonic clock,
 * os_now_ns(), with the user and system time beside it. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>

#include "daemon/os.h"

struct timing {
    uint64_t wall_ns, user_ns, system_ns;
};

struct k_best {
    unsigned k, max_tries;
    double tolerance; /* of the k-th best over the best: 0.01 is 1% */
};

#define TIMING_MAX_K 8
#define TIMING_K_BEST ((struct k_best){ .k = 3, .max_tries = 20, .tolerance = 0.01 })

/* Of the time-stamp counter, whose rate is constant. No instruction crosses the reading. */
uint64_t timing_cycles(void);
/* Takes 0.1 ms. */
double timing_cycles_per_ns(void);
/* The fewest cycles that `span` took. */
uint64_t timing_k_best(void (*span)(void *context), void *context, struct k_best rule);

struct timing timing_of_usage(uint64_t wall_ns, const struct rusage *usage);
/* Of all the threads of a living process. For one that is on a processor the kernel's figure may be
 * a tick old. */
bool timing_process_cpu_ns(pid_t pid, uint64_t *cpu_ns);

static inline uint64_t timing_cpu_ns(struct timing timing)
{
    return timing.user_ns + timing.system_ns;
}
