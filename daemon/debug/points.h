/* The breakpoints and watchpoints that the debugger has inserted. No system calls. */
#pragma once

#include "daemon/debug/packet.h"
#include "daemon/os.h"

#define POINTS_DEBUG_REGISTERS 4

struct debug_point {
    enum packet_point kind;
    remote_addr address;
    uint64_t length;
};

struct points {
    VEC(struct debug_point) list;
};

/* What the debug registers must hold: aligned pieces of 1, 2, 4 or 8 bytes. */
struct watch_pieces {
    struct debug_point items[POINTS_DEBUG_REGISTERS];
    size_t count;
};

static inline bool point_is_watch(const struct debug_point *point)
{
    return point->kind >= POINT_WRITE;
}

/* False if it is outside user space, or the debug registers have no room for it. */
bool points_insert(struct points *points, struct debug_point point);
void points_remove(struct points *points, struct debug_point point);
bool points_break_at(const struct points *points, remote_addr address);
/* False if they are too many. */
bool points_cut_watches(const struct points *points, struct watch_pieces *pieces);
void points_free(struct points *points);
