/* Stops for a debugger, at the points where a thread's registers say where it is in the original
 * code. A stop takes no virtual time and counts as no arrival, so the schedule does not notice. */
#pragma once

#include "agent/fiber.h"

/* Describes all threads to the daemon, which may change their registers. */
void debug_stop(enum rf_debug_event event, uint32_t detail);

static inline bool debug_pauses_self(void)
{
    uint64_t thread = shared.debug.pauses;
    return __builtin_expect(thread != 0, false) && (thread == RF_PAUSE_ALL || thread == self->id);
}

static inline void debug_note_going_on(void)
{
    if (debug_pauses_self())
        debug_stop(RF_DEBUG_GOING_ON, 0);
}

static inline void debug_note_hold(enum rf_debug_event event, uint32_t slowdown)
{
    if (shared.debug.stops_at_holds)
        debug_stop(event, slowdown);
}

/* Where the running thread goes in order to get to `to`. */
static inline uint64_t debug_way_out(uint64_t to)
{
    if (!debug_pauses_self())
        return to;
    shared.debug.going_to = to;
    shared.debug.leaver = self->id;
    return (uint64_t)entry_pause;
}
