/* Calls that name files. Each name is logged as a location, changes to files bring the snapshot
 * forward, and the few names that would reveal the real process or machine are redirected. */
#pragma once

#include "agent/sys.h"

struct path_buffer {
    char text[512]; /* longer names are passed on as they are, and known by how they start */
};

/* Prepares argument `index` of the call, which may then point into `buffer`. */
void path_prepare(struct call *call, int index, bool changes, struct path_buffer *buffer);

bool path_is_fifo(uint64_t directory, uint64_t path);

long on_open(struct call *call);
