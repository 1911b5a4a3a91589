/* A fork of a stopped process, with one thread, its original code and no agent. Whatever is run in
 * it leaves the real process as it was: memory that the two would share is read-only, and system
 * calls that reach outside are refused. */
#pragma once

#include "daemon/debug/console.h"
#include "daemon/debug/view.h"

MUST_USE bool twin_make(struct tracee *twin, const struct view_process *process, struct error *err);
/* Runs from `registers` until it comes to `goal`, and leaves them as they are then. If it stops
 * sooner, `signal` and `err` say why. What it writes goes to the console, whose link may interrupt
 * it. */
MUST_USE bool twin_run(struct tracee *twin, struct registers *registers, remote_addr goal,
                       struct console *console, int *signal, struct error *err);
