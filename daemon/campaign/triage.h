/* What becomes of a run that failed: a duplicate of a known bug, a failure that does not confirm,
 * or a new finding, which the listener is told of. */
#pragma once

#include "daemon/campaign/confirm.h"
#include "daemon/campaign/hunt.h"

/* `run` is its number in the search. The suspicion comes with its plan and failure. */
MUST_USE bool triage(struct hunt *hunt, const struct bench *bench, struct suspicion *suspicion,
                     uint64_t run, struct error *err);
