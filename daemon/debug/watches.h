/* A stopped tracee's debug registers. A fork and an exec both start with none in use. */
#pragma once

#include "daemon/debug/points.h"
#include "daemon/trace/tracee.h"

bool watches_are_possible(const struct tracee *tracee);
MUST_USE bool watches_set(const struct tracee *tracee, const struct watch_pieces *pieces,
                          struct error *err);
/* The piece that its last instruction touched, or NULL. Each hit is told once. */
const struct debug_point *watches_take_hit(const struct tracee *tracee,
                                           const struct watch_pieces *pieces);
