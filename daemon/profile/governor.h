/* Decides how much padding each function needs, and for how long, from one run in which padded and
 * plain phases alternate. It makes no system calls. */
#pragma once

#include <stdint.h>

#include "daemon/profile/ledger.h"

/* By the index of the ledger's function. */
struct governed {
    double factor;  /* that it should reach; 1 if it is not padded */
    double level;   /* the answer: fillers for each instruction */
    double samples; /* with no padding, ever */
};

/* An epoch is a few cycles with the same levels and markers. */
struct governor {
    double factor; /* for the whole processor time, or 0 to heed only the functions' own */
    struct ledger ledger;
    VEC(struct governed) functions;
    uint32_t cycles;         /* of this epoch */
    uint32_t settled_epochs; /* since the program last moved on to much new code */
    double padded_share;     /* of the work */
    double expected;         /* the slowdown of padded phases */
};

/* `first_gain` is a guess at the time that a level of 1 adds, as a share. */
struct governor governor_new(double factor, double first_gain);
void governor_free(struct governor *governor);
/* Returns its index. */
size_t governor_add(struct governor *governor, double factor);

/* Once the ledger has the readings of its three phases. */
void governor_end_cycle(struct governor *governor);
bool governor_is_epoch_over(const struct governor *governor);
/* Sets the levels of a new epoch. `actual_ns` is all the time that the run has taken. */
void governor_plan(struct governor *governor, double actual_ns);
/* The level that would reach the function's factor with no plain phases. */
double governor_steady_level(const struct governor *governor, size_t function);
/* The processor time that the next phase should have, with this many threads running. */
double governor_phase_ns(const struct governor *governor, enum phase phase, double actual_ns,
                         double parallelism);
