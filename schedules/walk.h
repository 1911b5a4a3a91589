/* A walk is a run whose slowdowns the engine makes up as it goes: at each step site it lets one of
 * the waiting threads go on, first as a prefix says and then by a rule. What it did can be read
 * back as a plain plan, and that is all that is ever stored. */
#pragma once

#include "schedules/schedule.h"

#define WALK_MAX_STEPS 100000
#define WALK_MAX_THREADS 64 /* that a choice can name */
#define WALK_ANY_CHOICE 0xff

enum walk_kind {
    WALK_NONE,
    WALK_STAY,   /* never preempts */
    WALK_RANDOM, /* preempts once in `parameter` steps */
    WALK_POS,
    WALK_PCT,     /* with `parameter` changes of priority in `length` steps */
    WALK_TURNS,   /* after each write the others get a turn; it needs no step sites, but an analysis
                   */
    WALK_UNIFORM, /* over the accesses to `address`, or with 0 to all */
};

struct walk {
    enum walk_kind kind;
    uint32_t parameter;
    uint32_t length, max_steps;
    bool steps_inside; /* runtime libraries, too */
    uint64_t seed, limit_ns, address;
    bool logs_choices;
    /* The indexes of the threads to choose first; for WALK_UNIFORM, pairs of thread id and count.
     */
    VEC(uint64_t) data;
};

/* Where walks switch threads. */
struct step_sites {
    site_list outer, inner;
};

/* A step at which more than one thread could have gone on. */
struct choice {
    uint64_t state;   /* a hash of the shared words and each thread's next step */
    uint64_t enabled; /* by thread index */
    uint8_t chosen;
    uint8_t stays; /* the choice that is no preemption, or WALK_ANY_CHOICE */
};

typedef VEC(struct choice) choice_list;
