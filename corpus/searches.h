/* What one search leaves for the next: how far it has come, and the schedules to start from. All of
 * it can be found again, so the corpus forgets the oldest rather than grow without end. */
#pragma once

#include "corpus/corpus.h"

#define SEARCHES_KEPT 4096
#define SEARCHES_KEPT_OF_A_SHARD 8 /* of one family: under different paths, that is */
#define SEARCH_SCHEDULES_KEPT 64

struct search_name {
    const char *key;    /* this very search: its program's path, its arguments and its shard */
    const char *family; /* the same wherever the program is checked out, and for every shard */
    const char *shard;  /* "I/N", or "" */
    const char *build;  /* of the program */
};

struct search_record {
    uint64_t rounds;         /* how often it has been begun, on any build */
    uint64_t runs, time_ns;  /* on this build */
    VEC(uint32_t) tried;     /* digests of the plans that this build has passed */
    schedule_list schedules; /* the best first */
};

/* The progress is the latest of this family and shard. The schedules are the key's own and then the
 * family's, of any build. `record` is overwritten, and zeroed if there is nothing or on failure. */
MUST_USE bool corpus_load_search(struct corpus *corpus, const struct search_name *name,
                                 struct search_record *record, struct error *err);
/* The schedules go ahead of those stored, and replace those of another build. `new_runs` and
 * `new_time_ns` are the part of the totals that has not been saved before, so that searches side by
 * side add up. */
MUST_USE bool corpus_save_search(struct corpus *corpus, const struct search_name *name,
                                 const struct search_record *record, uint64_t new_runs,
                                 uint64_t new_time_ns, struct error *err);
void search_record_free(struct search_record *record);
