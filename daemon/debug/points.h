/* The breakpoints and watchpoints that the debugger has inserted. No system calls. */
#pragma once

#include "daemon/debug/packet.h"
#include "daemon/os.h"

#define POINTS_DEBUG_REGISTERS 4

struct watchpoint {
    enum packet_point kind;
    remote_addr address;
    uint64_t length;
};

struct points {
    VEC(remote_addr) breakpoints; /* twice, if one is in hardware too */
    VEC(struct watchpoint) watchpoints;
};

/* What the debug registers must hold: aligned pieces of 1, 2, 4 or 8 bytes. */
struct watch_pieces {
    struct watchpoint items[POINTS_DEBUG_REGISTERS];
    size_t count;
};

/* False if the debug registers have no room for it. */
bool points_insert(struct points *points, enum packet_point kind, remote_addr address,
                   uint64_t length);
void points_remove(struct points *points, enum packet_point kind, remote_addr address,
                   uint64_t length);
bool points_break_at(const struct points *points, remote_addr address);
/* False if they are too many. */
bool points_cut_watches(const struct points *points, struct watch_pieces *pieces);
void points_free(struct points *points);
