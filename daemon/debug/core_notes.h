/* The notes of a core file, as Linux would write them. */
#pragma once

#include "daemon/debug/view.h"
#include "daemon/trace/mappings.h"

/* For the process of the stop's thread, which comes first. */
void core_notes_write(packet_text *notes, const struct view *view, const struct view_stop *stop,
                      const struct mappings *mappings);
