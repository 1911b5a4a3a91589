/* Runs a program again and again, with one virtual speed-up after another, until the study is good
 * enough or the budget is spent. With progress points a run holds many experiments; without, it is
 * one. */
#pragma once

#include <stdatomic.h>

#include "daemon/profile/causal/named_line.h"
#include "daemon/profile/causal/study.h"
#include "schedules/target.h"

#define EXPERIMENTS_DEFAULT_SECONDS 30

struct causal_result {
    struct study study;
    uint64_t runs, samples, samples_in_lines;
    double seconds;
    uint32_t threads;    /* the most in one run */
    double kept_waiting; /* by other programs, as a part of its processor time */
    bool skipped_coz;    /* it uses coz.h, but its points were of no use */
    bool is_complete;    /* the planner wanted no more */
};

struct experiments_order {
    const struct target *target;
    named_lines *progress, *chosen;
    /* With neither, EXPERIMENTS_DEFAULT_SECONDS, or as long as the essential experiments take. */
    uint64_t time_ns, runs;
    uint64_t rate_hz, seed;
    bool wants_curve;
    const atomic_bool *stop;
    /* Called a few times a second. */
    void (*on_progress)(void *context, const struct causal_result *so_far);
    void *context;
};

/* `result` must be zeroed. After an error its study holds what was measured until then. */
MUST_USE bool experiments_run(const struct experiments_order *order, struct causal_result *result,
                              struct error *err);
