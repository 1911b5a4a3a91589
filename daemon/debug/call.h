/* Calling the program's functions from the debugger, which does that by writing a frame and
 * registers and then resuming. A call would add arrivals and virtual time, so it is made in a twin
 * of the process, and the debugger looks at the twin until the real run goes on. */
#pragma once

#include "daemon/debug/points.h"
#include "daemon/debug/twin.h"

struct overwritten {
    struct tracee *tracee;
    remote_addr address;
    uint8_t byte;
};

/* All zero is ready. */
struct call {
    struct tracee twin;
    struct view_process *process, real; /* the view's, which now shows the twin; as it was */
    VEC(struct overwritten) journal;    /* of real memory, since the last stop */
    bool has_failed;                    /* and the debugger has not begun another */
};

/* Writes to the process, in such a way that a call's frame can be taken back. */
bool call_write_memory(struct call *call, const struct view_process *process, remote_addr to,
                       const uint8_t *bytes, size_t len);
/* The thread whose registers have been set up for a call, or NULL. */
struct view_thread *call_find(const struct call *call, const struct view *view,
                              const struct points *points);
/* Leaves the result in the thread's edited registers. */
struct view_stop call_make(struct call *call, struct view *view, struct view_thread *thread,
                           struct console *console);
/* Back to the real process. */
void call_end(struct call *call);
