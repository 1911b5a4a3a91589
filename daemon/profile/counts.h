/* Exact counts of blocks, edges and calls, in every module but the loader. Each function begins as
 * a trap, and is relocated with its counters when it is first reached. */
#pragma once

#include "daemon/profile/profile.h"
#include "daemon/profile/runner.h"

struct counts_summary {
    uint32_t functions;         /* that ran and were counted */
    uint32_t functions_skipped; /* that ran uncounted, because they cannot be moved */
    uint32_t modules_skipped;   /* with no room beside them, or in a program with no agent */
    uint64_t transfers_lost;    /* indirect jumps and calls whose targets are not known */
};

/* Runs the program once, with one more observer than `order` has, and adds to `profile`. A function
 * that never ran is one block with a count of 0; those of runtime libraries are left out. */
MUST_USE bool counts_run(struct runner_order order, struct profile *profile,
                         struct runner_outcome *outcome, struct counts_summary *summary,
                         struct error *err);
