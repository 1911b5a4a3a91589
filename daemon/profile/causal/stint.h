/* One experiment within a run. It lets the program settle under the speed-up, then measures from
 * one visit of a progress point to a later one. */
#pragma once

#include "daemon/profile/causal/milestones.h"

/* What one round has seen. */
struct reading {
    uint64_t real_ns;
    double virtual_ns;
    size_t points;
    struct visits visits[MILESTONES_MAX_POINTS];
};

struct stint {
    uint64_t settled_ns; /* real time, before which it does not measure */
    uint64_t length_ns;  /* the least real time to measure for */
    bool is_measuring;
    struct reading first, previous;
    double open_ns[MILESTONES_MAX_POINTS]; /* spent between begin and end, since `first` */
    /* Up to the latest visit: */
    struct yield yields[MILESTONES_MAX_POINTS];
    uint64_t visits;
};

/* `now` is the latest reading, or all zero at the start of a run. */
void stint_begin(struct stint *stint, const struct reading *now, uint64_t settling_ns,
                 uint64_t length_ns);
/* Returns whether it has measured enough. */
bool stint_advance(struct stint *stint, const struct study *study, const struct reading *now);
