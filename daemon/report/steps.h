/* The operations that led to a failure, in the order that they ran: a column for each thread where
 * the terminal is wide enough, and otherwise a list with the thread's name on each row. */
#pragma once

#include "daemon/report/terminal.h"
#include "schedules/finding.h"

/* Starts with a blank line, or prints nothing. */
void steps_print(struct terminal *out, const struct finding *finding);
