/* Which counters a routine needs, and how its blocks, edges and calls follow from them. */
#pragma once

#include "daemon/profile/profile.h"
#include "daemon/profile/rewriter.h"

struct count_plan {
    uint32_t counters;
    address_list pair_sites; /* by number, less 1 */
    /* For the address of a stub of a procedure linkage table: where it was last seen to lead. */
    struct map stub_targets;
};

/* False if there are not enough counters left. */
bool count_sums_assign(struct count_plan *plan, struct routine *routine);
/* Once all of the program's threads have ended. */
void count_sums_report(const struct count_plan *plan, struct rewriter *rewriter,
                       struct program *program, struct profile *profile);
