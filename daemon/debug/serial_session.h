/* Debugging a finding on the serial engine. A rehearsal runs it to its end, which gives the core
 * file and shows which program of a process tree gdb should open. The debugger then gets a run of
 * its own, from that program's first instruction. */
#pragma once

#include <stdatomic.h>

#include "daemon/debug/debug_wishes.h"
#include "schedules/finding.h"

MUST_USE bool serial_session_run(const struct finding *finding, const struct target *target,
                                 const struct debug_wishes *wishes, const atomic_bool *stop,
                                 struct error *err);
