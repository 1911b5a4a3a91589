/* Running a command that is not traced, such as --check's. It runs under a keeper process, which
 * ends its whole process group when it is done or racefuzz dies. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "daemon/trace/spawn.h"

#define SUBPROCESS_CUT_SHORT (-1)

/* `status` is as a shell gives it (128 + a signal), or SUBPROCESS_CUT_SHORT once `cancel` is set or
 * os_now_ns() passes `deadline_ns`. */
MUST_USE bool subprocess_run(const struct spawn *spawn, uint64_t deadline_ns,
                             const atomic_bool *cancel, int *status, struct error *err);
