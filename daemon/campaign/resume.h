/* A search that starts from what the corpus has kept for its target, and adds to that. */
#pragma once

#include "corpus/corpus.h"
#include "daemon/campaign/campaign.h"

/* As campaign_run(), on whichever engine suits. The seeds come from the corpus, and a finding that
 * it ignores neither ends the search nor counts. */
MUST_USE bool resume_search(struct corpus *corpus, const struct target *target,
                            const struct campaign_options *options,
                            const struct campaign_listener *listener,
                            struct campaign_progress *result, struct error *err);
/* The same with no corpus. With no engine named, the live one takes over where the serial one loses
 * control. */
MUST_USE bool resume_on_engines(const struct target *target, const struct campaign_options *options,
                                const struct campaign_listener *listener,
                                struct campaign_progress *result, struct error *err);
