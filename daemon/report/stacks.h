/* Every thread at the moment of a failure. Threads with the same stack share one copy of it, and
 * frames inside the runtime are folded down to the call made and the place reached. */
#pragma once

#include "daemon/report/terminal.h"
#include "schedules/finding.h"

/* Starts with a blank line, or prints nothing. */
void stacks_print(struct terminal *out, const struct finding *finding);
