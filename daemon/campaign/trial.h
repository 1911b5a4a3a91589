/* Running one plan and judging it: what confirming, minimising and replaying are made of. */
#pragma once

#include "daemon/campaign/diagnose.h"

struct bench {
    struct engine *engine;
    struct inspector *inspector;
    const struct setting *setting;
    uint64_t timeout_ns; /* for a run in the original code */
};

/* How much longer a recording run may take than the same run in the original code. */
#define TRIAL_ANALYSIS_FACTOR 4

/* `failure` must be zeroed or in use. A run that is cancelled, or wants more yield sites, passes.
 */
MUST_USE bool trial_run(const struct bench *bench, const struct plan *plan, uint32_t flags,
                        struct failure *failure, struct error *err);

/* The same for an order that may be a walk over `steps`. */
MUST_USE bool trial_order(const struct bench *bench, struct order order,
                          const struct step_sites *steps, struct failure *failure,
                          struct error *err);

static inline bool failure_counts(const struct failure *failure)
{
    return failure->kind != FAILURE_NONE && !failure->is_over_stall;
}

/* Makes the plan check the site that the failure needs checked. */
void trial_keep_check(struct plan *plan, const struct failure *failure);
