/* The agent stands in for glibc's allocator, in every kind of run. That gives each address an
 * object and each object a state without a second table, keeps freed memory out of use for a
 * while, and spares every thread its own arena. Objects get at least the room that glibc would
 * give them. A request that the agent declines, and a pointer that is not its own, go on to glibc.
 */
#pragma once

#include "agent/sys.h"

/* Serves the allocator call that the running thread is entering. False if it declines. */
bool heap_serve(enum rf_site_kind function);
/* Ends the run if this access, which starts in the heap, is to a freed object. */
void heap_check(uint64_t address, uint64_t size, enum rf_access access);
