/* Debugging a finding on the live engine. A breakpoint would change the timing that the failure
 * depends on, so the run is tried until it fails, and is looked at only then. */
#pragma once

#include "daemon/campaign/replay.h"
#include "daemon/debug/debug_wishes.h"

MUST_USE bool live_session_run(struct finding *finding, const struct target *target, uint32_t times,
                               const struct debug_wishes *wishes, const atomic_bool *stop,
                               struct replay_result *result, struct error *err);
