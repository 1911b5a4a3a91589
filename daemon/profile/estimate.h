/* Counts from samples, for a compiler, which wants to know how often code runs and not for how
 * long. A block's time is divided by its length, and a call's count among its targets by their
 * time. Only the proportions mean anything. */
#pragma once

#include "daemon/profile/atlas.h"

/* Adds the blocks and calls of every function that is in a sampled stack and has lines. */
void estimate_counts(struct profile *counts, const struct profile *samples, struct atlas *atlas);
