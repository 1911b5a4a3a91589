/* Finding the loops that must yield. A thread that waits by spinning would keep the only processor
 * for ever, so a recording run watches for one, and ends with the sites at which it should yield.
 * A wrong guess costs a few switches and nothing else: a yield is something any machine may do. */
#pragma once

#include "agent/sys.h"

/* The running thread is at `site`, which touches `address` or is 0. */
void spin_sample(const struct rf_site *site, uint64_t address);
void spin_end_turn(void);
/* The run has taken too long. It is a hang only if no thread can be starving another of a lock. */
_Noreturn void spin_stop_run(void);
/* A hash of the running thread's registers and the top of its stack. */
uint64_t spin_hash_thread(void);
/* The same, but cheaper: the stack is read only if the registers are as in an `earlier` hash. So a
 * state equals an earlier one from its third time on. */
uint64_t spin_hash_lazily(uint64_t salt, const uint64_t *earlier, size_t count);
