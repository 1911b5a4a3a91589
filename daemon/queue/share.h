/* Which job has the next turn, and for how long. This is start-time fair queuing: a turn moves its
 * job along a virtual clock by the core-seconds it took, divided by the job's weight, and the job
 * furthest behind goes next. Weights follow recent yield but have a floor, so no job starves, and a
 * job that was away gets no credit for it. No system calls. */
#pragma once

#include "corpus/jobs.h"

#define SHARE_LEAST_WEIGHT 0.1

/* From SHARE_LEAST_WEIGHT to 1. */
double share_weight(const struct job_progress *progress);
double share_clock(const job_list *jobs);
/* Whether `a` goes before `b`. */
bool share_is_behind(const struct job_progress *a, const struct job_progress *b, double clock);
/* At least `slice_ns`. */
uint64_t share_turn_ns(const struct job_progress *progress, uint64_t slice_ns);

void share_begin_turn(struct job_progress *progress, double clock);
/* For the turn so far. */
void share_charge(struct job_progress *progress, double core_seconds);
void share_end_turn(struct job_progress *progress, bool found_anything_new);
