/* When a Go program is stuck its threads idle in the scheduler, and say nothing of why. The waits
 * are those of its goroutines. */
#pragma once

#include "daemon/campaign/diagnose.h"

/* If the first of the failure's threads is a Go program's, drops the threads that are not in the
 * program's own code and adds the goroutines that are, under that first thread's name. */
void goroutine_waits_replace_threads(const struct engine *engine, struct inspector *inspector,
                                     struct failure *failure);
