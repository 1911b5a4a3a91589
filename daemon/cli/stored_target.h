/* The target that a finding stores, adapted to where things are on this machine today. */
#pragma once

#include "daemon/cli/options.h"

/* `moved` is the user's PROGRAM and any arguments, or NULL. `target` must be zeroed, and freed
 * whatever the result. */
MUST_USE bool stored_target_adapt(struct target *target, const struct target *stored,
                                  char *const *moved, const struct options *options,
                                  struct error *err);
