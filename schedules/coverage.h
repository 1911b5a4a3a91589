/* How a search's coverage grew. However long the search, its history stays short. */
#pragma once

#include <stdint.h>

#include "schedules/base/memory.h"

#define COVERAGE_MAX_POINTS 48

struct coverage_point {
    double seconds;
    uint64_t runs;
    uint64_t pairs, pairs_reversed; /* conflicting pairs known, and seen in both orders */
    uint64_t blocks;                /* that the live engine has seen execute */
};

typedef VEC(struct coverage_point) coverage_history; /* oldest first */

/* `point` becomes the last. Older points thin out, evenly on a logarithmic time axis. */
void coverage_add(coverage_history *history, struct coverage_point point);
