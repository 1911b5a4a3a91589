/* A worker takes batches of jobs from the search, runs them on an engine of its own, and reports
 * back, until the hunt is over. The first one makes the run with no slowdowns that all else rests
 * on. */
#pragma once

#include "daemon/campaign/hunt.h"

/* Failing ends the hunt with that error. */
void worker_run(struct hunt *hunt, bool is_first);
