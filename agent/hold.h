/* Slowdowns at work: the points that a plan watches for, the threads that it holds there, and
 * what lets them go. A hold whose condition came true before it began does not begin. */
#pragma once

#include "agent/fiber.h"

void hold_start(const struct rf_plan *plan);
/* The running thread is at a watched site. True if other threads ran before it returned. */
bool hold_arrive(uint32_t site, uint64_t arrival);
/* Arrivals at `site` until the running thread's next watched one; NEVER if there is none. */
uint64_t hold_arrivals_to_next(uint32_t site, uint64_t arrival);
/* The running thread has done the instruction that it arrived at. */
void hold_passed(void);
/* The running thread blocks, yields or ends. */
void hold_note_stop(void);

/* For a walk: holds the running thread by entry `index` of rf_shared.walked, and ends a hold. */
void hold_self(uint32_t index);
void hold_release(struct fiber *fiber);
/* The thread is being killed, perhaps by a watchdog that its hold set off. */
void hold_forget(struct fiber *fiber);
/* Oldest first, linked by `in_queue`. */
const struct list *hold_threads(void);

bool hold_any(void);
/* Ends the oldest hold that would not last until `deadline_ns`. False if there is none. */
bool hold_end_oldest_short_of(uint64_t deadline_ns);
/* Ends the holds that have reached their limit, and returns when the next will. */
uint64_t hold_end_expired(void);
/* No hold outlasts a fixed number of system calls, so a thread that polls cannot make it take long.
 */
void hold_count_call(void);
void hold_finish(void);
