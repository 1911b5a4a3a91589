#include "daemon/debug/points.h"

#include "agent/layout.h"

#define USER_SPACE_END ((remote_addr)1 << 47)

bool points_insert(struct points *points, enum packet_point kind, remote_addr address,
                   uint64_t length)
{
    struct watch_pieces pieces;
    if (address == 0 || address >= USER_SPACE_END - RF_PAGE)
        return false;
    if (kind < POINT_WRITE) {
        VEC_PUSH(&points->breakpoints, address);
        return true;
    }
    VEC_PUSH(&points->watchpoints, (struct watchpoint){ kind, address, length });
    bool fits = points_cut_watches(points, &pieces);
    points->watchpoints.len -= !fits;
    return fits;
}

void points_remove(struct points *points, enum packet_point kind, remote_addr address,
                   uint64_t length)
{
    for (size_t i = 0; kind < POINT_WRITE && i < points->breakpoints.len; i++) {
        if (points->breakpoints.items[i] == address) {
            VEC_REMOVE(&points->breakpoints, i);
            return;
        }
    }
    for (size_t i = 0; i < points->watchpoints.len; i++) {
        const struct watchpoint *watch = &points->watchpoints.items[i];
        if (watch->kind == kind && watch->address == address && watch->length == length) {
            VEC_REMOVE(&points->watchpoints, i);
            return;
        }
    }
}

bool points_break_at(const struct points *points, remote_addr address)
{
    VEC_EACH(breakpoint, &points->breakpoints)
        if (*breakpoint == address)
            return true;
    return false;
}

bool points_cut_watches(const struct points *points, struct watch_pieces *pieces)
{
    memset(pieces, 0, sizeof *pieces);
    VEC_EACH(watch, &points->watchpoints) {
        for (uint64_t done = 0, size; done < watch->length; done += size) {
            for (size = 8; (watch->address + done) % size || size > watch->length - done;)
                size /= 2;
            if (pieces->count == POINTS_DEBUG_REGISTERS)
                return false;
            struct watchpoint *piece = &pieces->items[pieces->count++];
            piece->kind = watch->kind;
            piece->address = watch->address + done;
            piece->length = size;
        }
    }
    return true;
}

void points_free(struct points *points)
{
    VEC_FREE(&points->breakpoints);
    VEC_FREE(&points->watchpoints);
}
