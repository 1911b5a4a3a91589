/* Another profiler, for an audit. Its shell command runs under the supervisor, so that the program
 * is slowed down wherever the command starts it. The command gets the program and its arguments as
 * "$@", and leaves lines of "PLACE WEIGHT" in the file $RACEFUZZ_SAMPLES. A place is an address in
 * the running program, as 0x..., or a function's name; of a folded stack, the last frame counts. */
#pragma once

#include "daemon/profile/atlas.h"
#include "daemon/profile/runner.h"

/* The command for Linux perf, at its own rate if `rate_hz` is 0. The caller frees it. */
char *outside_profiler_perf(uint64_t rate_hz);

/* Runs the order's target under `command`, and takes the first of its observers. The profile
 * gets stacks of one frame, whose times mean something only in proportion. `outcome` has the status
 * and the processor time of the program alone. */
MUST_USE bool outside_profiler_run(const char *command, struct runner_order order,
                                   struct atlas *atlas, struct profile *profile,
                                   struct runner_outcome *outcome, struct error *err);
