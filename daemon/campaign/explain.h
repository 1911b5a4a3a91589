/* Explaining a failing plan. An analysis run shows which operations the holds let through, and one
 * more run stops at each of them for its stack. */
#pragma once

#include "daemon/campaign/trial.h"
#include "schedules/trace.h"

/* Fills in the finding's slowdowns and steps. `trace` is of the same plan, and `failure` has all
 * its threads. `race` gets a key for each location and each pair of functions that raced. */
MUST_USE bool explain(const struct bench *bench, const struct plan *plan, const struct trace *trace,
                      const struct failure *failure, struct finding *finding, struct map *race,
                      struct error *err);
/* Ends the steps with the threads that are stuck, or the one that failed. */
void explain_add_last_steps(const struct failure *failure, struct finding *finding);
