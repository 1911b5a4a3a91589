/* What one run of a program spent, and where: time by call stack, or exact counts. Code is named by
 * site, so processes add up wherever their modules were loaded, and relocated code counts as the
 * original. A profile grows with the number of different places, not with the length of the run.
 * All zero is empty. */
#pragma once

#include "schedules/base/map.h"
#include "schedules/site.h"

/* Frames that are in no module. */
#define PROFILE_UNKNOWN ((site_id)1)
#define PROFILE_KERNEL ((site_id)2)
#define PROFILE_VDSO ((site_id)3)
#define PROFILE_AGENT ((site_id)4)
#define PROFILE_TRUNCATED ((site_id)5) /* stands for the outer frames that are not known */

/* Beyond this many, a new stack keeps only its innermost frames. */
#define PROFILE_MAX_STACKS (1 << 19)

struct profile_cost {
    uint64_t samples, running_ns, blocked_ns;
};

/* A call stack: its innermost frame, and the rest. A caller's site is the last byte of its call. */
struct profile_stack {
    site_id site;
    uint32_t caller;          /* 1 + the index of an earlier stack, or 0 */
    struct profile_cost self; /* of samples with exactly this stack */
};

enum profile_tally_kind {
    PROFILE_BLOCK, /* from its first byte to just past its last */
    PROFILE_EDGE,  /* from the start of one block to the start of the next to run */
    PROFILE_CALL,  /* from a call or tail jump (0 if unknown) to a function's start */
    PROFILE_TALLY_KINDS,
};

struct profile_tally {
    site_id from, to;
    uint64_t count;
};

struct profile_tallies {
    VEC(struct profile_tally) list;
    struct map index;
};

struct profile {
    VEC(struct profile_stack) stacks;
    struct map stack_index;
    struct profile_cost total;
    struct profile_tallies tallies[PROFILE_TALLY_KINDS];
};

void profile_free(struct profile *profile);

/* `frames` has at least one site, innermost first. */
void profile_add_sample(struct profile *profile, const site_id *frames, size_t depth,
                        struct profile_cost cost);
/* Adds to what is known. A count of 0 records code that never ran, which is then shown as cold. */
void profile_add_count(struct profile *profile, enum profile_tally_kind kind,
                       struct profile_tally tally);

static inline void profile_cost_add(struct profile_cost *sum, struct profile_cost cost)
{
    sum->samples += cost.samples;
    sum->running_ns += cost.running_ns;
    sum->blocked_ns += cost.blocked_ns;
}

static inline bool profile_is_in_module(site_id site)
{
    return site >> SITE_OFFSET_BITS;
}
