/* The slowdowns that an analysis run suggests, each with a rank: use before free, lock-order
 * cycles, an early exit, atomicity windows, unprotected pairs, locked pairs, buffered stores, and
 * last the insides of runtime libraries; within each, the rarest first. */
#pragma once

#include "schedules/knowledge.h"

#define AIM_MAX_SLOWDOWNS 4

struct aim {
    struct slowdown slowdowns[AIM_MAX_SLOWDOWNS];
    uint32_t count;
    int rank;
    uint64_t key;     /* the same for the same idea, whichever run suggests it */
    uint32_t step;    /* the earliest that it holds before, or SURVEY_NONE */
    uint32_t trigger; /* the step that ends its hold, or SURVEY_NONE */
    bool in_window;
    struct conflict conflict; /* that it is to reverse; all zero if it has another purpose */
};

typedef VEC(struct aim) aim_list;

/* `aims` is emptied first. */
void aims_find(aim_list *aims, const struct knowledge *knowledge, const struct survey *survey);
