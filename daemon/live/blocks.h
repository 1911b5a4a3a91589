/* Where to put slowdowns when there is no analysis: in the blocks of the program's own code that
 * really execute once it is concurrent. One-shot breakpoints find them, first on functions and then
 * on the blocks of each function that is called. Samples, where there are any, add the places where
 * threads spend their time or wait for each other, and those are tried more often. */
#pragma once

#include "daemon/live/process.h"

struct executed {
    site_id site;
    thread_id thread;  /* the first that came */
    uint64_t arrivals; /* the most by one thread in one run, as far as is known */
    bool is_access;
};

struct blocks {
    uint64_t random;
    VEC(struct executed) sites;
    struct map site_numbers; /* 1 + index */
    struct map known;        /* blocks that have run */
    struct map called;       /* functions that have */
    struct map sampled;      /* modules whose functions are listed */
    site_list functions;
    struct map sightings;   /* sites that samples have named */
    VEC(uint32_t) favoured; /* indexes into `sites` */
};

void blocks_free(struct blocks *blocks);

/* Sets breakpoints in the modules that have none yet, for the caller to flush. */
void blocks_watch(struct blocks *blocks, struct live_code *code, bool has_started);
/* The program has become concurrent, so from now on blocks count. */
void blocks_start(struct blocks *blocks, struct live_code *code);
/* One of the breakpoints was hit. */
void blocks_note_hit(struct blocks *blocks, struct live_code *code, remote_addr address,
                     thread_id thread, bool has_started);
/* A thread was running or asleep in the instruction that `site` is part of. False if that is not
 * the program's own code, so that its caller is the one to tell of. */
bool blocks_note_sample(struct blocks *blocks, const struct live_code *code, site_id site,
                        thread_id thread);
void blocks_note_arrivals(struct blocks *blocks, site_id site, uint64_t arrivals);

/* Appends about `most` sites that access memory: the nearest, as related code lies close together.
 */
void blocks_list_accesses(const struct blocks *blocks, site_id near, size_t most, site_list *sites);
/* Replaces the plan by a few random slowdowns, or none if no block is known. */
void blocks_propose(struct blocks *blocks, enum pace pace, uint64_t max_stall_ns,
                    struct plan *plan);
