/* Runs a stored finding's schedule again on the live engine. */
#pragma once

#include "daemon/campaign/replay.h"

/* As replay_run(). A server that failed under outside traffic is started with the same slowdowns,
 * and restarted whenever it ends well; each try lasts until it fails, or for a minute. */
MUST_USE bool live_replay_run(struct finding *finding, const struct target *target, uint32_t times,
                              const atomic_bool *stop, struct replay_result *result,
                              struct error *err);

struct live_run;
typedef void live_looker(void *context, const struct live_run *run);

/* The same, but it ends with the first try that reproduces, and calls `look` there while all
 * threads are stopped. */
MUST_USE bool live_replay_look(struct finding *finding, const struct target *target, uint32_t times,
                               const atomic_bool *stop, live_looker *look, void *context,
                               struct replay_result *result, struct error *err);
