/* Decides how much padding each function needs, and for how long, from one run in which padded and
 * plain phases alternate. Markers tell how much slower the padded phases are, and samples how that
 * divides among the functions. It makes no system calls. */
#pragma once

#include <stdint.h>

#include "daemon/profile/pace.h"
#include "schedules/base/memory.h"

struct governed {
    double factor;          /* that it should reach; 1 if it is not padded */
    double level;           /* the answer: fillers for each instruction */
    double time_ns[PHASES]; /* in this epoch, by samples */
    double padded_marks;
    struct pace_record pace;
    double expected;             /* the share of its time that the level should add */
    double samples;              /* with no padding, ever */
    double native_ns, actual_ns; /* so far */
    double share;                /* of the native time, lately */
    /* Fading sums: what padding added, and the native time that it was on times its level. */
    double added_ns, exposure_ns;
};

struct governor {
    double factor;     /* for the whole processor time, or 0 to heed only the functions' own */
    double first_gain; /* a guess at the time that a level of 1 adds, as a share */
    VEC(struct governed) functions;
    struct epoch epoch;
    uint32_t settled_epochs;            /* since the program last moved on to much new code */
    double expected, expected_variance; /* the slowdown of padded phases; of its logarithm */
    double native_ns, native_variance;  /* of the epochs that are over */
    double native_bias_ns;
    double measured_ns;      /* the part of that which markers have vouched for */
    double padded_native_ns; /* of the last epoch's padded phases */
};

void governor_free(struct governor *governor);
/* Returns its index. */
size_t governor_add(struct governor *governor, double factor);

/* At the end of each phase. `marks` is 0 if it has no marker. */
void governor_note(struct governed *function, enum phase phase, double ns, double marks);
bool governor_is_epoch_over(const struct governor *governor);
/* Accounts for the cycles so far, and clears them. */
void governor_end_epoch(struct governor *governor);
/* Sets the levels. `actual_ns` is all the time that the run has taken. */
void governor_plan(struct governor *governor, double actual_ns);
/* The level that would reach the function's factor with no plain phases. */
double governor_steady_level(const struct governor *governor, const struct governed *function);
/* The processor time that the next phase should have, with this many threads running. */
double governor_phase_ns(const struct governor *governor, enum phase phase, double actual_ns,
                         double parallelism);
