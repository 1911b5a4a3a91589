/* What a counter tells of time. Where it went up beside a known time without padding, its counts
 * with padding say how long that work would have taken. It makes no system calls. */
#pragma once

#include <stddef.h>

#define PACE_CYCLES 32

/* Once the padding is out, the branch predictor and the caches need some milliseconds to recover.
 * Only then does the program run at its own speed. One of each phase is a cycle. */
enum phase { PHASE_PADDED, PHASE_WARMING, PHASE_PLAIN, PHASES };

/* Times or counts, for each phase of each cycle. */
struct series {
    float at[PACE_CYCLES][PHASES];
};

struct cycles {
    size_t first, end;
};

/* The variance is relative, and infinite where nothing is known. */
struct guess {
    double value, variance;
    double cycles; /* that it rests on, counting short ones for less */
};

/* Several guesses at one thing. All zero is none. */
struct poll {
    double weights, logs, squares, most_weight, cycles;
};

double pace_sum(const struct series *series, struct cycles cycles, enum phase phase);
/* Of the warming and plain phases. */
double pace_unpadded(const struct series *series, struct cycles cycles);

/* What `ns` would have come to in the padded phases, had it kept step with `marks` as it did in the
 * others. The less evenly it did so, the greater the variance. */
struct guess pace_project(const struct series *ns, const struct series *marks,
                          struct cycles cycles);
/* The time for a mark in the warming phases, over that in the plain ones. */
struct guess pace_of_warming(const struct series *ns, const struct series *marks,
                             struct cycles cycles);

void pace_vote(struct poll *poll, struct guess guess);
struct guess pace_outcome(const struct poll *poll);
/* Evidence that is far from what was expected is believed only as its cycles add up. */
struct guess pace_weigh(struct guess expected, struct guess seen);
