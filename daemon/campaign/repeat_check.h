/* Now and then a worker repeats the run with no slowdowns. If that no longer does what it did in a
 * fresh process, runs are leaving something behind, and the search goes over to a slower restart.
 */
#pragma once

#include "daemon/campaign/hunt.h"
#include "daemon/campaign/trial.h"

struct repeat_check {
    uint64_t runs; /* of this worker */
    uint64_t last_at;
    bool has_trace, is_pointless;
    uint64_t trace;
    size_t yields; /* that the trace was taken with */
};

/* `result` is of that run in a fresh process, or NULL. */
void repeat_check_begin(struct repeat_check *check, const struct rf_result *result,
                        const struct setting *setting);
/* Does nothing unless it is due. */
MUST_USE bool repeat_check_run(struct repeat_check *check, struct hunt *hunt,
                               const struct bench *bench, struct error *err);
