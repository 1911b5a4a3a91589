/* Counting arrivals. A site's probe is an inline countdown that enters the agent at zero. The agent
 * sets it to the distance to the running thread's next arrival of interest, and at the end of the
 * turn credits that thread with what was used. So every count is exact, and the arrivals between
 * cost a decrement each. */
#pragma once

#include "agent/scratch.h"

void probe_start(const struct rf_plan *plan);
/* Makes this run count arrivals at `site`. */
struct site_state *probe_watch(uint32_t site);

/* The running thread is at `site`. True if other threads ran before it returned. */
bool probe_arrive(uint32_t site);
/* It now executes that site's instruction. */
void probe_observe(const struct rf_site *site);
/* It reads or writes this much, at its current site. Logs that, and checks it against the heap. */
void probe_access(uint64_t address, uint64_t size, enum rf_access access);
/* Yields at the current site, noticing whether the thread has changed since it last did. */
void probe_yield(void);
void probe_end_turn(void);

/* The sites whose countdown is set in this turn, and the arrivals at one of them in it. */
uint32_t probe_count_armed(void);
uint64_t probe_turn_arrivals(uint32_t site);
bool probe_is_yield_site(uint32_t site);
uint64_t probe_address(const struct rf_site *site);
bool probe_is_own_stack(uint64_t address);
/* Frees the running thread's counts, as it ends. */
void probe_forget_thread(void);
