/* A search's record in the corpus: loaded before it begins, and saved now and then, so that being
 * killed loses little. Saving has a thread of its own, since it may wait for the disk or for other
 * writers. The rest is for one thread at a time. */
#pragma once

#include "corpus/searches.h"
#include "daemon/campaign/campaign.h"
#include "daemon/campaign/tried.h"

struct checkpoint;

/* The search is named after its program and arguments, and its shard. */
MUST_USE struct checkpoint *checkpoint_open(struct corpus *corpus, const struct target *target,
                                            const struct campaign_options *options,
                                            struct error *err);
/* For AUTO(). */
void checkpoint_cleanup(struct checkpoint **checkpoint);
/* As it was before this search. */
const struct search_record *checkpoint_record(const struct checkpoint *checkpoint);
const char *checkpoint_build(const struct checkpoint *checkpoint);
/* Whether it is the same program and arguments, wherever they were checked out. */
bool checkpoint_is_about(const struct checkpoint *checkpoint, const struct target *other);

/* Never, for NULL. If the save before has failed, the listener hears of that, once. */
bool checkpoint_is_due(struct checkpoint *checkpoint, const struct campaign_listener *listener);
/* For the next save, while none is under way. Empties `kept`. */
void checkpoint_set_plans(struct checkpoint *checkpoint, schedule_list *kept,
                          const tried_list *tried);
/* Returns at once. */
void checkpoint_begin_save(struct checkpoint *checkpoint, const struct campaign_progress *progress);
/* Until no save is under way. */
void checkpoint_wait(struct checkpoint *checkpoint);
/* A search that tested nothing leaves no record. */
MUST_USE bool checkpoint_save(struct checkpoint *checkpoint,
                              const struct campaign_progress *progress, struct error *err);
