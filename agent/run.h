/* The life of a run. The process starts up plainly as far as the *snapshot*, to which every run
 * goes back. Its schedule takes effect at the *start*: the first thread or timer, which is never
 * before the snapshot. The run ends in run_end(), and the next one in the batch begins. */
#pragma once

#include "agent/fiber.h"

/* The plan's flags from the start on; 0 before. */
extern uint32_t run_flags;
extern struct rf_result run_result;

_Noreturn void run_control(struct fiber *first);

/* Takes the snapshot unless it has been taken. If it does, it does not return: the calling fiber
 * makes its system call again from the beginning. */
void run_need_snapshot(void);
bool run_has_snapshot(void);
/* Call run_need_snapshot() first. */
void run_start(void);

/* Makes the trace depend on `value`. */
static inline void run_trace(uint64_t value)
{
    run_result.trace = (run_result.trace ^ value) * MIX_GOLDEN + (run_result.trace >> 32);
}

/* Notes a change that a rewind would not undo. */
void run_spoil(void);

_Noreturn void run_end(enum rf_end end, struct rf_ending ending);
_Noreturn void run_refuse(enum rf_refusal why, long call_number);
/* Describes the running thread, and with `all` the others after it, in rf_bulk.threads. */
uint32_t run_describe_threads(bool all);
