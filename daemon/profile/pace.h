/* How long the padded part of a run would have taken unpadded, from how fast markers went up with
 * and without the padding. It makes no system calls. */
#pragma once

#include <stddef.h>

#define PACE_MARKERS 25
#define PACE_MAX_CYCLES 4

/* Once the padding is out, the branch predictor and the caches need some milliseconds to recover.
 * Only then does the program run at its own speed. One of each phase is a cycle. */
enum phase { PHASE_PADDED, PHASE_WARMING, PHASE_PLAIN, PHASES };

/* The logarithm of a slowdown. Where nothing is known, the variance is infinite. */
struct slowness {
    double mean, variance;
};

/* Cycles with the same padding and markers. All zero is empty. */
struct epoch {
    struct phase_reading {
        double cpu_ns; /* without what measuring added */
        double marks[PACE_MARKERS];
    } cycles[PACE_MAX_CYCLES][PHASES];
    size_t cycle_count;
};

/* One function's own time against its own marker, in recent plain phases. That holds whatever else
 * the program was doing at the time. All zero is nothing. */
struct pace_record {
    double ns, marks, ns_ns, ns_marks, marks_marks; /* fading sums, and those of products */
};

double pace_phase_ns(const struct epoch *epoch, enum phase phase);
/* Of the whole program in `phase`. It takes the program to do much the same in every phase. */
struct slowness pace_of_epoch(const struct epoch *epoch, enum phase phase);

void pace_note_plain(struct pace_record *pace, double ns, double marks);
/* Of a function that took `ns` for `marks`. */
struct slowness pace_compare(const struct pace_record *pace, double ns, double marks);

/* A marker that is far from what was expected has more likely stopped keeping step with the work.
 * Brings `seen` nearer and makes it less sure. */
struct slowness pace_temper(struct slowness expected, struct slowness seen);
struct slowness pace_combine(struct slowness expected, struct slowness seen);
