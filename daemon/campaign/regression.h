/* Trying stored findings on today's build: each is replayed, and where that passes, the schedules
 * near it are searched, since a change often only moves a race. */
#pragma once

#include "daemon/campaign/campaign.h"

enum regression_verdict { REGRESSION_NOT_SEEN, REGRESSION_FAILS, REGRESSION_DOES_NOT_APPLY };

struct regression_case {
    struct finding finding; /* brought up to date as far as it can be */
    struct target target;   /* today's; with no path, the case is not to be run */
    enum regression_verdict verdict;
    bool is_renewed;      /* it fails, and `finding` is newer than the stored one */
    struct error why_not; /* of REGRESSION_DOES_NOT_APPLY */
    uint64_t runs;        /* that could have met the failure */
    uint64_t spent_ns;
};

typedef VEC(struct regression_case) regression_cases;

/* `options` gives the workers and the seed; its runs are for each case and its time is for all, and
 * with neither a case's budget follows from what finding it first took. The listener hears of the
 * failures that are no case's. Only its error is an error. */
MUST_USE bool regression_run(regression_cases *cases, const struct campaign_options *options,
                             const struct campaign_listener *listener, struct error *err);
/* For a case that cannot be run, as its `why_not` says. */
void regression_rule_out(struct regression_case *each);
void regression_cases_free(regression_cases *cases);
