/* The event log of a recording run. A short run is logged whole. In a long one each thread's early
 * arrivals at each site are logged, and then an ever thinner sample, so the cost of a hot loop is
 * that of its countdowns. What is logged never changes what the run does. */
#pragma once

#include "agent/scratch.h"

void record_start(void);
/* Whether to log the arrival that `tally` has just counted. Decides when the next is due. */
bool record_is_due(const struct rf_site *site, struct tally *tally, bool first_in_turn);
/* NULL if the run is not recording or the log is full. */
struct rf_event *record_event(enum rf_event_kind kind, uint64_t address, uint64_t size);
void record_access(uint64_t address, uint64_t size, enum rf_access access, bool own_stack);
/* Fills in the value that the last logged store left. */
void record_settle(void);
