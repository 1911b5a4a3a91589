/* A core file of the process in which a run failed. It holds only the pages that the process has
 * made its own, so its size does not depend on how much address space is reserved, and it is
 * written front to back, so it can go down a pipe. */
#pragma once

#include "daemon/debug/debug_wishes.h"
#include "daemon/debug/view.h"
#include "schedules/target.h"

void core_say_none(const struct debug_wishes *wishes);
/* The stop's thread must be in the view. Tells the user how to open the file. */
MUST_USE bool core_write(const struct debug_wishes *wishes, const struct target *target,
                         const struct view *view, const struct view_stop *stop, struct error *err);
