/* Runs a stored finding's schedule again, each time in a freshly exec'd process. If the program or
 * a library has been rebuilt, the schedule is first moved onto today's code. */
#pragma once

#include <stdatomic.h>

#include "daemon/campaign/diagnose.h"

struct replay_result {
    uint32_t tried, reproduced;
    /* False when the schedule no longer applies; `why_not` then says why. */
    bool applies;
    bool was_refitted;
    /* When a try did not reproduce: what happened instead, in one line. Otherwise empty. */
    struct error why_not;
};

/* `target` is the finding's own, or a copy that names a moved program. After a rebuild `finding`
 * gets today's schedule, and if it still fails, today's explanation too. Its id stays. */
MUST_USE bool replay_run(struct finding *finding, const struct target *target, uint32_t times,
                         const atomic_bool *stop, struct replay_result *result, struct error *err);

/* For either engine. */

/* Whether a failure is the finding's, though its lines have moved. */
bool replay_is_moved_failure(const struct finding *finding, const struct subject *subject,
                             const struct failure *failure);
/* `plan` and `setting` have the subject's site ids. */
void replay_adopt_schedule(struct finding *finding, const struct subject *subject,
                           const struct setting *setting, const struct plan *plan);
/* `why_not` may quote the program, so this hides the environment's values in it. */
void replay_mask_result(struct replay_result *result, const struct target *target);
/* `todays` is the same bug in today's build, and is used up. */
void replay_adopt_finding(struct finding *finding, struct finding *todays);
