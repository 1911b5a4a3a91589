/* The part of a schedule that only an observer can carry out: "until nothing else can run". In
 * PACE_TURNS it also keeps each new thread waiting until the others are asleep, as the base policy
 * would. All of that is delay, so the run stays one that a real machine could produce. */
#pragma once

#include "daemon/live/live_run.h"

enum pacing_state { PACING_BUSY, PACING_QUIET, PACING_DEADLOCKED };

/* Looks at the threads, advances the run's clock, and lets the next one go if it is due. */
enum pacing_state pacing_look(struct live_run *run);
void pacing_note_birth(struct live_run *run, struct task *task);
/* Something has happened, so more may soon. */
void pacing_note_progress(struct live_run *run);
long pacing_period_ns(const struct live_run *run);
/* The longest that any thread has been delayed in all. */
uint64_t pacing_stall_ns(const struct live_run *run);
/* For rf_live.slack_ns. */
uint64_t pacing_slack_ns(const struct live_run *run);
