/* The base policy. One thread runs until it blocks, yields or ends; new and woken threads join the
 * back of one queue. When the queue is empty a hold ends or the clock jumps, and when neither can,
 * the run is deadlocked. Nothing here may depend on which sites are patched. */
#pragma once

#include "agent/fiber.h"

/* To the back of the queue. */
void sched_make_ready(struct fiber *fiber);
/* To the front, behind any others put there since the last switch. The running thread gives way
 * at its next sched_preempt(). */
void sched_make_urgent(struct fiber *fiber);
void sched_preempt(void);
/* The threads of a stopped process get no turn. Call this once it is no longer stopped. */
void sched_continue(const struct process *process);
/* Runs other threads until this one, whose state the caller has set, is made ready. */
void sched_run_others(void);

/* Blocks until sched_wake(), the deadline, or a signal that the thread must handle. */
enum wake sched_park(enum rf_wait wait, uint64_t waits_on, uint64_t deadline_ns);
void sched_wake(struct fiber *fiber, enum wake why);
/* Wakes the threads whose deadline has come, and returns the next deadline. */
uint64_t sched_wake_sleepers(void);
_Noreturn void sched_end_thread(void);
/* Ends a thread that is not running, as its process exits or execs. */
void sched_remove(struct fiber *fiber);

/* `unchanged`: the thread is just as it was when it last yielded here. */
void sched_yield_turn(bool unchanged);
/* Ends the turn after a fixed number of calls. */
void sched_count_call(void);
/* Something happened that a waiting loop might be waiting for. */
void sched_note_progress(void);
void sched_note_clock_read(void);
bool sched_has_ready(void);
/* Whether any other thread could make use of a yield, now or once time has passed. */
bool sched_has_rivals(void);
