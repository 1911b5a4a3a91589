/* Finds out who overtook a held thread, where no analysis can tell. In a run that repeats a
 * failure, the program's accesses to memory trap. Those that others make during a hold are kept,
 * and the last that conflicts with what the held thread does next becomes a sighting. */
#pragma once

#include "daemon/live/live_run.h"

/* The task has trapped at a patched instruction, and is about to execute it. */
void witness_note_trap(struct live_run *run, struct task *task, struct user_regs_struct *regs);
