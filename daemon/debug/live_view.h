/* The view of a run on the live engine that has failed, and whose threads are all stopped. */
#pragma once

#include "daemon/debug/view.h"
#include "daemon/live/live_run.h"

struct live_scene {
    const struct live_run *run;
    VEC(struct tracee *) tracees;
    VEC(uint8_t *) vectors;
};

/* `scene` must be zeroed but for `run`. The view has no threads if none can be looked at. */
struct view_stop live_view_fill(struct view *view, struct live_scene *scene);
void live_scene_free(struct live_scene *scene);
