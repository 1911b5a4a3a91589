/* Telling whether the corpus already has a bug. An id depends on line numbers and on which
 * functions were seen to race, so a finding takes the id of a stored one that is the same bug: that
 * is what keeps it ignored after a rebuild, or under another seed. For one thread at a time. */
#pragma once

#include "corpus/corpus.h"
#include "daemon/campaign/campaign.h"
#include "schedules/base/map.h"

struct known {
    struct corpus *corpus;
    const char *build;       /* the program's identity */
    const string_list *told; /* ids that count as ignored too, or NULL */
    struct map signatures;   /* an id: what it has stood for in this search */
};

/* What is to become of a finding. */
struct recognition {
    char *ignored_for; /* the reason, or NULL if it is not ignored */
    bool is_repeat;    /* this search has met it already */
};

/* May change the finding's id. The corpus is read afresh each time; if it cannot be, or `known` is
 * NULL, the finding is new. */
struct recognition known_recognise(struct known *known, struct finding *finding);
static inline bool recognition_is_news(const struct recognition *recognition)
{
    return !recognition->ignored_for && !recognition->is_repeat;
}
/* Counts the finding, and tells the listener of it in the right way. */
MUST_USE bool recognition_announce(const struct recognition *recognition,
                                   const struct finding *finding,
                                   const struct campaign_listener *listener,
                                   struct campaign_progress *progress, struct error *err);
void recognition_free(struct recognition *recognition);

/* The reason why a stored finding is ignored, for free(), or NULL. */
char *known_ignored_for(const struct known *known, const char *id);
void known_free(struct known *known);
