/* Carries out a debugger's `continue` and `step` on the serial engine.
 *
 * To get a thread past a breakpoint, gdb removes the breakpoint and steps that thread alone, and it
 * aborts if another thread stops meanwhile. But the schedule may have to run the others first. So
 * the breakpoint is kept, and if another thread stops, the stepping one is first reported to have
 * got a signal that gdb ignores. gdb then resumes them all, and waits for that thread to come back
 * to its place, which is reported when it next runs. */
#pragma once

#include "daemon/debug/serial_view.h"
#include "daemon/debug/server.h"

/* All zero is ready. */
struct serial_resume {
    VEC(struct view_thread) awaited; /* as gdb last saw them */
    bool owes_halt;                  /* gdb has yet to hear of the stepper's */
    bool has_shown_end;
};

/* Answers SERVER_RESUME. */
MUST_USE bool serial_resume(struct serial_resume *resume, struct serial_scene *scene,
                            struct server *server, const struct finding *finding,
                            struct error *err);
void serial_resume_free(struct serial_resume *resume);
