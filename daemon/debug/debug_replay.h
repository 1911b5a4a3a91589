/* A replay that ends in gdb, in a core file, or in both. */
#pragma once

#include "daemon/campaign/replay.h"
#include "daemon/debug/debug_wishes.h"

/* As replay_run() or live_replay_run(). What the user does in gdb does not change `result`. */
MUST_USE bool debug_replay_run(struct finding *finding, const struct target *target, uint32_t times,
                               const atomic_bool *stop, const struct debug_wishes *wishes,
                               struct replay_result *result, struct error *err);
