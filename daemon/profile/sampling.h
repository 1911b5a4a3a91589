/* Runs a program under one of the two samplers, and makes a profile of it. */
#pragma once

#include "daemon/profile/profile.h"
#include "daemon/profile/runner.h"

/* A tick costs up to 20 µs in a virtual machine. A prime does not keep step with a program. */
#define SAMPLING_DEFAULT_HZ 499
#define SAMPLING_OBSERVERS 2

struct sampling;

struct sampling_summary {
    const char *sampler; /* "bpf" or "timer" */
    uint64_t rate_hz;
    uint64_t lost; /* samples that found no room */
    uint64_t switches;
    uint64_t missed_threads; /* that have no samples at all */
    uint64_t cost_ns;        /* processor time that the threads lost to it */
};

/* `sampler` is "bpf", "timer", or NULL for the first that is allowed. `rate_hz` may be 0. */
MUST_USE struct sampling *sampling_new(const char *sampler, uint64_t rate_hz, struct error *err);
/* For AUTO(sampling_cleanup). */
void sampling_cleanup(struct sampling **sampling);

/* Adds one run to `profile`. It takes the order's first observers, and may quicken its tick. */
MUST_USE bool sampling_run(struct sampling *sampling, struct runner_order order,
                           struct profile *profile, struct runner_outcome *outcome,
                           struct sampling_summary *summary, struct error *err);
