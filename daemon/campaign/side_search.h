/* A short search by one strategy, made while looking into a failure. What it meets is for its
 * caller alone. */
#pragma once

#include "daemon/campaign/trial.h"
#include "schedules/search.h"

struct side_search {
    struct bench bench;
    struct search *search;
    uint32_t runs;
    uint64_t deadline_ns;
    struct trace trace;
    /* Of the last run. A walk's plan is what it came to. */
    struct job job;
    struct failure failure;
};

/* No run takes longer than `bench` allows. */
struct side_search side_search_begin(const struct bench *bench, const char *strategy,
                                     uint64_t time_ns);
/* Makes one more run, unless its time or runs are used up, or that run does not end. */
MUST_USE bool side_search_next(struct side_search *side, bool *has_run, struct error *err);
void side_search_free(struct side_search *side);
