/* Follows the threads and processes of a live run under ptrace. It waits for any child of the
 * calling thread, so that thread must have no others. */
#pragma once

#include "daemon/live/live_run.h"

/* Starts the target, or with `command` its client. */
MUST_USE bool supervisor_launch(struct live_run *run, const char *command, struct error *err);
/* Waits for one event and deals with it. `was_interrupted` says that none came. */
MUST_USE bool supervisor_serve(struct live_run *run, bool *was_interrupted, struct error *err);
bool supervisor_has_news(void);
/* Stops every thread for good, having noted what each was doing. */
void supervisor_freeze(struct live_run *run);
/* Ends and reaps all that is left. */
void supervisor_end(struct live_run *run);
