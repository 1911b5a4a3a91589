/* Cuts a failing plan down to the slowdowns that matter: deletes entries, replaces several holds
 * of one thread by one longer hold, and drops checked sites and store buffering that are not
 * needed. */
#pragma once

#include "schedules/schedule.h"

enum trial { TRIAL_PASSES, TRIAL_FAILS, TRIAL_STOP /* out of budget: keep the best so far */ };

typedef enum trial (*trial_function)(void *context, const struct plan *candidate);

/* `plan` fails on entry and still does on return. Unless a trial stopped the work, deleting any
 * one of its slowdowns makes it pass. */
void minimise(struct plan *plan, trial_function trial, void *context);
