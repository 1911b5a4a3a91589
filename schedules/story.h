/* The few events of a failing run that explain it. For each hold: what the thread had just seen,
 * where it was held, the last operation by another actor during the hold that conflicts with what
 * it did next, and that next thing. */
#pragma once

#include "schedules/trace.h"

#define STORY_NONE UINT32_MAX

struct moment {
    uint32_t event;     /* an index in the trace */
    uint32_t postponed; /* for a hold: the event that it came before */
    bool is_lock;       /* the event, or that one, is on a lock's word */
};

/* Moments are named by their index in the story. */
struct told_hold {
    uint32_t held, overtaker;
    bool ended; /* before the run did */
};

struct story {
    VEC(struct moment) moments;  /* in order */
    VEC(struct told_hold) holds; /* the first of each slowdown's */
};

/* `freed_object` is the address of a heap object whose freeing belongs in the story, or 0. */
void story_tell(struct story *story, const struct trace *trace, uint64_t freed_object);
void story_free(struct story *story);
