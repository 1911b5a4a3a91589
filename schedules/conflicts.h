/* Shadow memory: which events of a trace conflict. Two do if different actors make them, they
 * overlap, one writes, and creating and joining threads does not order them. Conflicts between the
 * same two places in the program are one pair, of which a few instances are kept. */
#pragma once

#include "schedules/trace.h"

enum instance { INSTANCE_FIRST, INSTANCE_LAST, INSTANCE_RANDOM, INSTANCE_COUNT };

/* `earlier` came before `later`; both are indexes. */
struct conflict {
    uint32_t earlier, later;
};

struct pair {
    struct conflict instances[INSTANCE_COUNT];
    uint32_t count;
    bool is_data_race; /* in a sampled trace: not even a lock or atomic ordered some instance */
    bool has_twins;    /* several threads did the earlier side */
};

struct conflicts {
    VEC(struct pair) pairs;
    VEC(uint64_t)
    rivals; /* for each event, a bit for each actor (modulo 64) that it conflicts with */
    /* For each read that saw another actor's write: that write and it. */
    VEC(struct conflict) reads_from;
};

void conflicts_find(struct conflicts *conflicts, const struct trace *trace, uint64_t seed);
void conflicts_free(struct conflicts *conflicts);
