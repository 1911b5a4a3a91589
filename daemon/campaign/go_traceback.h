/* Reads the goroutines' stacks that Go prints as it dies. A goroutine that waits is on no thread,
 * so nothing else tells where a deadlock is. */
#pragma once

#include "schedules/finding.h"

struct traced_goroutine {
    char *heading; /* "goroutine 7 [chan receive]" */
    call_stack stack;
};

/* Reads the next one and moves `*text` past it. The caller owns what is filled in. */
bool go_traceback_next(const char **text, struct traced_goroutine *goroutine);
