/* Where a process and its descendants run in user mode, at a rate far above the kernel's tick. It
 * needs perf_event_open(2), which many systems allow for a user's own processes. */
#pragma once

#include "daemon/os.h"
#include "schedules/base/memory.h"

/* All zero is closed. */
struct ip_sampler {
    VEC(void *) rings; /* one for each processor */
    VEC(int) fds;
};

#define IP_SAMPLER_PERIOD_NS 200000 /* of processor time */

/* False if the system refuses. A `pid` of 0 is the calling thread. */
bool ip_sampler_open(struct ip_sampler *sampler, pid_t pid);
void ip_sampler_close(struct ip_sampler *sampler);
void ip_sampler_drain(struct ip_sampler *sampler,
                      void (*take)(void *context, pid_t pid, remote_addr address), void *context);
