/* In a Go program the actors are goroutines: two conflict even if one thread ran both, and one
 * does not conflict with itself after it has moved. */
#pragma once

#include "schedules/trace.h"

/* Gives each goroutine that runs the program's own code an entry in trace.threads, its events, and
 * an EVENT_CREATE where it was spawned. Drops the accesses that the runtime makes for itself. */
void goroutines_separate(struct trace *trace);
