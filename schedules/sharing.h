/* A quick first look at a trace. Most accesses are to memory that one actor has to itself or that
 * nobody writes, and this rules them out before conflicts are looked for. */
#pragma once

#include "schedules/trace.h"

#define SHARING_SCALES 3

/* Tables of who touches what. Locations that share an entry only seem more shared than they are. */
struct sharing {
    uint32_t *tables[SHARING_SCALES];
    uint64_t mask;
};

void sharing_find(struct sharing *sharing, const struct trace *trace);
void sharing_free(struct sharing *sharing);
/* False only if nothing can conflict in the aligned eight bytes around `address`. */
bool sharing_may_conflict(const struct sharing *sharing, uint64_t address);
