/* The view of a stopped run on the serial engine, in which each fiber is a thread. */
#pragma once

#include "daemon/campaign/diagnose.h"
#include "daemon/debug/stepper.h"
#include "daemon/debug/view.h"

struct serial_scene {
    struct stepper stepper;
    struct inspector inspector;
    struct failure failure; /* after HALT_END */
};

/* It has the processes that the stepper shows, and that of the thread that stopped, which is the
 * first. `scene` must outlive it. */
MUST_USE bool serial_view_fill(struct view *view, struct serial_scene *scene, struct error *err);
/* Gives the threads the registers that the debugger has changed. */
void serial_view_commit(const struct view *view, const struct serial_scene *scene);
/* After HALT_END: the failing thread, and its signal if it has one. */
struct view_stop serial_view_failure(const struct view *view, const struct serial_scene *scene);
