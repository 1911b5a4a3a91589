/* What the BPF sampler's events cost a thread on this machine. Most of it is the interrupt and the
 * timer, which the program cannot time itself, so racefuzz samples its own thread for some
 * milliseconds. */
#pragma once

#include "daemon/profile/kernel_sampler.h"

/* The processor time that `counts` took. The sampler must be detached, and is so afterwards. */
MUST_USE bool sampling_cost_measure(struct kernel_sampler *sampler,
                                    struct kernel_sampler_counts counts, uint64_t *cost_ns,
                                    struct error *err);
