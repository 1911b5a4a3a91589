/* Stands between a search and its listener, whichever the engine, and makes what passes fit to be
 * kept: findings get the coverage so far, and nothing gives away the environment's values. */
#pragma once

#include "daemon/campaign/campaign.h"

struct chronicle {
    struct campaign_listener listener; /* for the search */
    const struct campaign_listener *next;
    const struct target *target;
    coverage_history coverage; /* unless `next` has a place for it */
};

/* `chronicle` is overwritten, and must not move. */
void chronicle_open(struct chronicle *chronicle, const struct target *target,
                    const struct campaign_listener *next);
/* For the error that ended the search, which may quote the target too. Returns false. */
bool chronicle_fail(const struct chronicle *chronicle, struct error *err);
void chronicle_close(struct chronicle *chronicle);

/* Adds the search's present state to `coverage`, which may be NULL. */
void chronicle_add_progress(coverage_history *coverage, const struct campaign_progress *progress,
                            double seconds);
