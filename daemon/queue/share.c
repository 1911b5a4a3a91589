#include "daemon/queue/share.h"

#define MOST_SLICES 32
#define MOST_STALLS 9
#define LATEST_TURN_COUNTS 0.5

double share_weight(const struct job_progress *progress)
{
    return 1 - (1 - SHARE_LEAST_WEIGHT) * progress->staleness;
}

double share_clock(const job_list *jobs)
{
    double clock = 0;
    VEC_EACH(job, jobs)
        if (queued_job_is_open(job))
            clock = MAX(clock, job->progress.began);
    return clock;
}

bool share_is_behind(const struct job_progress *a, const struct job_progress *b, double clock)
{
    /* Of two that the clock has passed, the one that has waited longer. */
    return MAX(a->spent, b->spent) <= clock ? a->began < b->began : a->spent < b->spent;
}

/* 1, 1, 2, 1, 1, 2, 4, 1, ...: each length gets the same time in all. A turn starts its strategies
 * afresh, and nobody knows how long a search needs unbroken; this is the schedule of restarts that
 * Luby, Sinclair and Zuckerman give for that case. */
static uint64_t luby(uint64_t turn)
{
    uint64_t place = turn % (2 * MOST_SLICES - 1) + 1;
    while (place & (place + 1))
        place -= ((uint64_t)1 << (63 - __builtin_clzll(place))) - 1;
    return (place + 1) / 2;
}

uint64_t share_turn_ns(const struct job_progress *progress, uint64_t slice_ns)
{
    uint64_t slices = MAX(luby(progress->turns), (uint64_t)1 << MIN(progress->stalls, MOST_STALLS));
    return MIN(slice_ns, UINT64_MAX >> (MOST_STALLS + 4)) * slices;
}

void share_begin_turn(struct job_progress *progress, double clock)
{
    progress->began = progress->spent = MAX(progress->spent, clock);
}

void share_charge(struct job_progress *progress, double core_seconds)
{
    progress->spent = progress->began + core_seconds / share_weight(progress);
}

void share_end_turn(struct job_progress *progress, bool found_anything_new)
{
    progress->turns++;
    progress->staleness += (!found_anything_new - progress->staleness) * LATEST_TURN_COUNTS;
}
