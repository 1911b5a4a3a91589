/* What a search has learnt from its analysis runs, for all its strategies to draw on: the coverage
 * so far, and the runs worth building on. Its size is bounded however long the search goes on. */
#pragma once

#include "schedules/base/map.h"
#include "schedules/survey.h"
#include "schedules/walk.h"

/* A run that did something new. */
struct base {
    struct plan plan;
    struct survey survey;
    VEC(uint32_t) moves;  /* the steps that matter, ordered by place */
    VEC(uint32_t) places; /* where each place's moves begin, and where the last one's end */
    uint32_t coverage;    /* the orders and reads-from pairs that it was the first to show */
    uint32_t uses;
};

/* Knows the directed plans that earlier searches have run. */
struct memory_of_plans {
    bool (*was_tried)(void *context, const struct plan *plan); /* or NULL */
    void *context;
};

struct knowledge {
    uint64_t random;
    uint64_t max_stall_ns;
    uint32_t max_preemptions; /* for a systematic search */
    uint32_t shard, shards;   /* as in struct search_options */
    struct memory_of_plans earlier;
    site_list focus;          /* sites whose surroundings come first */
    VEC(struct base *) bases; /* the first is the run with no slowdowns */
    size_t step_count;        /* in all of them */
    struct map orders;        /* a pair of places: the orders in which it has been seen */
    struct map reads_from, behaviours;
    uint64_t pairs, pairs_reversed;
    struct step_sites steps;
    struct map site_heat;               /* a site that matters: the most arrivals by one thread */
    struct map inner_heat;              /* the same inside a runtime library's calls, locks apart */
    uint32_t walk_length, inner_length; /* steps in a walk, roughly, and the more inside */
};

enum novelty { NOVELTY_NONE, NOVELTY_BEHAVIOUR, NOVELTY_COVERAGE };

/* Takes the survey if it keeps it, and then gives the new base in `kept`, valid until the next
 * call. */
enum novelty knowledge_add(struct knowledge *knowledge, const struct plan *plan,
                           struct survey *survey, const struct base **kept);
bool knowledge_has_both_orders(const struct knowledge *knowledge, const struct survey *survey,
                               struct conflict conflict);
bool knowledge_is_in_focus(const struct knowledge *knowledge, site_id site);
void knowledge_free(struct knowledge *knowledge);

static inline uint64_t knowledge_below(struct knowledge *knowledge, uint64_t bound)
{
    return mix_below(&knowledge->random, bound);
}

/* Favours those that added coverage and have been used least. */
const struct base *knowledge_pick_base(struct knowledge *knowledge);
/* A random step, every place being as likely however often it ran. SURVEY_NONE if there is none. */
uint32_t knowledge_pick_move(struct knowledge *knowledge, const struct base *base);

/* A hold's limit that lets the rest of the run happen, as far as --max-stall allows. */
uint64_t knowledge_limit_ns(const struct knowledge *knowledge, const struct survey *survey);
/* One that ends before any sleeper wakes, and one that outlasts them all. */
#define KNOWLEDGE_SHORT_LIMIT_NS 200000
uint64_t knowledge_long_limit_ns(const struct survey *survey);
/* Mostly the first. */
uint64_t knowledge_pick_limit_ns(struct knowledge *knowledge, const struct survey *survey);
