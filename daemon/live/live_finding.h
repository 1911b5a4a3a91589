/* From a live run that failed to a finding. The failure happened in a fresh process on real
 * threads, so it needs no confirming, except that a timeout may only have been too short. Rerunning
 * makes the plan smaller and measures how well it replays. */
#pragma once

#include "daemon/live/live_engine.h"

/* A run that outlasts this, with no --timeout, has hung. */
#define LIVE_SURE_TIMEOUT_NS 10000000000

/* `outcome` is of `order`, with its story, and is used up. `is_real` is false if the failure turned
 * out to be a slow run. A program that fails in the same way on plain runs, other than by crashing,
 * is a set-up error. */
MUST_USE bool live_finding_make(struct live_engine *engine, const struct live_order *order,
                                const struct blocks *blocks, struct live_outcome *outcome,
                                struct finding *finding, bool *is_real, struct error *err);

/* The second opinion on a serial finding, whose plan with the subject's site ids is `plan`: how
 * often it fails like that on real threads, in about a second. Failing to try is no error. */
void live_finding_give_opinion(struct finding *finding, const struct subject *subject,
                               const struct plan *plan, const atomic_bool *cancel);
/* Whether a failure on real threads may be the one that the serial engine saw. */
bool live_finding_is_alike(enum failure_kind serial, enum failure_kind live);
