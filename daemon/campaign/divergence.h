/* Naming the first step of a schedule that a replay did not take. */
#pragma once

#include "daemon/campaign/trial.h"

/* Makes one more run of the schedule, whose site ids must be the engine's. `divergence` is left
 * empty if every step was taken. */
MUST_USE bool divergence_find(const struct bench *bench, const struct schedule *schedule,
                              struct error *divergence, struct error *err);
/* Says that a site of this slowdown is not in today's build. Returns false. */
bool divergence_refuse_site(const struct schedule *schedule, const struct slowdown *slowdown,
                            site_id site, struct error *why_not);
