/* The operations that led to a failure, in the order that they ran. */
#pragma once

#include "daemon/report/terminal.h"
#include "schedules/finding.h"

struct step {
    const struct place *place;
    const char *detail;
    bool is_hold, is_failure;
};

typedef VEC(struct step) step_list;

/* The finding's steps or, if it has none, its slowdowns. For VEC_FREE(). */
step_list steps_of(const struct finding *finding);
/* The thread's start routine: the outermost function that is the program's own, or NULL. */
const char *steps_routine(const struct place *place);

/* A column for each thread where the terminal is wide enough, and otherwise a list with the
 * thread's name on each row. Starts with a blank line, or prints nothing. */
void steps_print(struct terminal *out, const struct finding *finding);
