/* How long a slowed run would have taken, in all and in each function. The cycles of the current
 * era are kept, and reckoned afresh each time, so what is learnt late corrects what was guessed
 * early. It makes no system calls. */
#pragma once

#include <stdbool.h>

#include "daemon/profile/pace.h"
#include "schedules/base/memory.h"

struct account {
    double native_ns, actual_ns;
    double variance; /* of `native_ns` */
};

struct ledger_entry {
    struct series ns, marks;
    float levels[PACE_CYCLES]; /* that it had in each padded phase */
    bool is_marked;
    size_t marked_since; /* the cycle */
    /* The time that a level of 1 adds, as a share of its own. A value of 0 is the average. */
    struct guess gain, prior_gain;
    double share; /* of the native time, lately */
    struct account closed, total;
};

struct ledger {
    VEC(struct ledger_entry) functions;
    struct series ns;       /* of the whole, without what measuring added */
    struct series unpadded; /* samples of code with no padding: a marker that costs nothing */
    size_t cycles;          /* that are complete */
    double gain, prior_gain;
    double loss; /* the time of the warming and plain phases, over their native time */
    struct account closed, total;
    double closed_bias_ns, bias_ns; /* the doubt that does not shrink as the run goes on */
    bool is_measured;               /* a marker has vouched for some of it */
};

/* Completes a cycle, and brings the totals, gains and shares up to date. */
void ledger_end_cycle(struct ledger *ledger);
/* Makes the totals final, and keeps only the gains. It happens by itself when there is no room. */
void ledger_close_era(struct ledger *ledger);
/* Between cycles: from now on its marks are of another block, or of none. */
void ledger_change_marker(const struct ledger *ledger, struct ledger_entry *function,
                          bool is_marked);
double ledger_gain(const struct ledger *ledger, const struct ledger_entry *function);
