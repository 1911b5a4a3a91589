/* The tally sheets of a run's threads: one for each record of the live agent, in the commons, of
 * which only the touched pages exist. */
#pragma once

#include "daemon/live/supervisor.h"
#include "daemon/patch/tally.h"

/* All zero is unopened. They outlive the commons. */
struct sheets {
    int fd;
    uint64_t offset;
    struct tally_sheet *all;
};

/* The sums of some sheets. All zero is empty. */
struct harvest {
    VEC(uint64_t) counters;
    struct map pairs; /* by key */
    uint64_t lost;    /* pairs that had no room */
};

/* At the exec stop of `task`. */
MUST_USE bool sheets_map(struct sheets *sheets, const struct task *task, struct commons *commons,
                         struct error *err);
void sheets_close(struct sheets *sheets);

static inline size_t sheets_index(const struct commons *commons, const struct task *task)
{
    return (size_t)(task->record - commons->live->threads);
}

/* Points the stopped task's %gs at its sheet. */
void sheets_give(struct sheets *sheets, const struct commons *commons, const struct task *task);
/* Adds a sheet that is no longer in use to `harvest`, and blanks it. */
void sheets_reap(struct sheets *sheets, size_t index, struct harvest *harvest);

void harvest_add(struct harvest *harvest, size_t counter, uint64_t count);
void harvest_free(struct harvest *harvest);

static inline uint64_t harvest_count(const struct harvest *harvest, size_t counter)
{
    return counter < harvest->counters.len ? harvest->counters.items[counter] : 0;
}
