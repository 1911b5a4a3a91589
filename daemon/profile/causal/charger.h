/* Charges samples to the lines of a study. A sample goes to the innermost line of the program's own
 * source, so time in libraries and in the kernel goes to the line that called them. If the user has
 * chosen lines, it goes to each of those that is anywhere on its stack, and to no other. */
#pragma once

#include "daemon/profile/causal/named_line.h"
#include "daemon/profile/causal/study.h"
#include "daemon/profile/recorder.h"

struct charger;

typedef VEC(size_t) line_list;

/* All are borrowed. The study must have no lines; it gets the chosen ones, in their order. */
struct charger *charger_new(struct study *study, struct atlas *atlas, const named_lines *chosen);
void charger_free(struct charger *charger);

/* After an exec, and whenever modules have been found. */
void charger_note_process(struct charger *charger, const struct process *process,
                          struct catalog *catalog);
/* For a stopped thread. Valid until the next call. */
const line_list *charger_charge(struct charger *charger, const struct task *task,
                                const struct user_regs_struct *regs);
