/* Runs a stored finding's schedule again, each time in a freshly exec'd process. */
#pragma once

#include <stdatomic.h>

#include "daemon/campaign/subject.h"
#include "schedules/finding.h"

struct replay_result {
    uint32_t tried, reproduced;
    /* False when the schedule no longer applies; `why_not` then says why. */
    bool applies;
    /* When a try did not reproduce: what happened instead, in one line. Otherwise empty. */
    struct error why_not;
};

/* `target` is the finding's own, or a copy that names a moved program. */
MUST_USE bool replay_run(const struct finding *finding, const struct target *target, uint32_t times,
                         const atomic_bool *stop, struct replay_result *result, struct error *err);
/* The first of the schedule's modules that no run has loaded, or NULL. */
const struct module_name *replay_missing_module(const struct subject *subject,
                                                const struct schedule *schedule);
