/* Chooses the experiment that would tell most. No line can gain more than its share of the time
 * allows, so the hottest come first; then those that seem to gain are repeated and tried at other
 * speed-ups. Baselines go in between, so that a machine whose speed drifts affects both alike. */
#pragma once

#include "daemon/profile/causal/study.h"

enum plan_need {
    NEED_NOTHING, /* every gain is as well known as is of use */
    NEED_USEFUL,
    NEED_ESSENTIAL, /* a report would be poor without it */
};

/* `wants_curve`: the best line at every speed-up is essential. With NEED_NOTHING `choice` is still
 * the best use of more time. */
enum plan_need planner_choose(const struct study *study, bool wants_curve,
                              struct trial_choice *choice);
/* Whether the line could gain enough to be worth an experiment. */
bool planner_would_try(const struct study *study, size_t line);
