/* The agent's large working tables. All processes share them. They are never rewound, so each owner
 * clears what it used. */
#pragma once

#include "agent/sys.h"

/* Not a multiple of the page size, so that fibers do not all compete for the same cache sets. */
#define SCRATCH_FIBER_STRIDE 0x81c0
#define SCRATCH_MAX_TALLIES (1 << 23)
#define SCRATCH_TALLY_BUCKETS (1 << 22)

/* One thread's arrivals at one site. */
struct tally {
    uint64_t count;
    uint64_t next_logged; /* the count from which the next arrival is logged */
    uint64_t state_hash;  /* of the thread when it last yielded here */
    uint32_t site, thread;
    uint32_t next; /* in its bucket, or among the spare ones */
    uint32_t next_of_thread;
};

struct site_state {
    uint32_t watched_in;  /* the run in which the next three fields were set */
    uint32_t first_watch; /* hold.c's */
    uint16_t yield;       /* 1 + an index in rf_shared.yields */
    bool checked, is_step;
    uint8_t repeats;     /* spin.c's: samples in a row with the same registers */
    uint32_t tally;      /* the running thread's, while the countdown is set for it */
    uint32_t stride;     /* what the countdown was set to */
    uint32_t seen_at;    /* spin.c's: the turn's sample count at the last sample */
    uint32_t late_logs;  /* record.c's: by all threads, since the log grew long */
    uint64_t turn_start; /* the tally's count when the thread's turn began */
    uint64_t last_address, last_hash;
};

struct scratch {
    uint8_t fibers[RF_MAX_THREADS][SCRATCH_FIBER_STRIDE];
    struct site_state sites[RF_MAX_SITES];
    uint32_t armed[RF_MAX_SITES];
    uint32_t tally_buckets[SCRATCH_TALLY_BUCKETS];
    struct tally tallies[SCRATCH_MAX_TALLIES];
};

#define SCRATCH ((struct scratch *)RF_SCRATCH)

_Static_assert(sizeof(struct scratch) <= RF_BULK - RF_SCRATCH, "overlaps the bulk area");
