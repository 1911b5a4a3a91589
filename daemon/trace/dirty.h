/* The daemon's half of rewinding: it lists the pages that the runner has written, each with what
 * the template holds there, for the agent to copy back after every run. */
#pragma once

#include "daemon/trace/arena.h"
#include "daemon/trace/mappings.h"
#include "schedules/base/map.h"

/* For one template. All zero at first. */
struct dirty {
    struct mappings of_template, of_runner;
    struct map pristine; /* page: its rf_dirty.pristine, plus one */
    uint32_t pristine_count;
};

MUST_USE bool dirty_list(struct dirty *dirty, const struct tracee *runner,
                         const struct tracee *template, const struct arena *arena,
                         struct error *err);
/* A hash of all that the target has written, the agent's memory left out. */
MUST_USE bool dirty_digest(struct dirty *dirty, const struct tracee *runner, uint64_t *digest,
                           struct error *err);
void dirty_free(struct dirty *dirty);
