/* A strategy proposes runs and hears how they went. Adding one takes a file here and a row in the
 * table in schedules/search.c. */
#pragma once

#include "schedules/knowledge.h"
#include "schedules/walk.h"

/* One run to make: a plan, or a walk. */
struct job {
    struct plan plan;
    struct walk walk;
    bool wants_analysis; /* the strategy learns from it, if that is affordable */
    bool needs_analysis;
    bool analyse; /* what the search decided */
    uint8_t strategy;
    uint64_t note; /* the strategy's own */
};

struct lesson {
    const struct job *job;
    const struct base *base;    /* if it was analysed and did something new */
    enum novelty novelty;       /* of an analysed run */
    const choice_list *choices; /* of a walk that logs them */
    bool is_own;                /* this strategy proposed it */
    bool was_cut;               /* the walk did not run to its end */
};

struct strategy {
    const char *name;
    bool is_in_mix;    /* unless --strategy names one */
    size_t state_size; /* starts as zeros */
    /* `job` comes empty. False if there is nothing to try for now. */
    bool (*propose)(void *state, struct knowledge *knowledge, struct job *job);
    /* For its own runs, and any run that became a base. True if it learnt something. Optional. */
    bool (*learn)(void *state, struct knowledge *knowledge, const struct lesson *lesson);
    /* Whether it has a run that should come before other strategies' share. Optional. */
    bool (*is_urgent)(const void *state);
    /* What a search by it alone has shown so far, or NULL, and whether it will try no more.
     * Optional. */
    const char *(*proof)(void *state, bool *is_final);
    void (*free)(void *state); /* optional */
};

extern const struct strategy directed_strategy, readsfrom_strategy, uniform_strategy, pos_strategy,
    pct_strategy, random_strategy, frontier_strategy, bounded_strategy;

/* Makes `job` a walk of this kind. False if the target's runs have no steps to walk. */
bool strategy_begin_walk(struct knowledge *knowledge, struct job *job, enum walk_kind kind);
