#include "daemon/debug/points.h"

#include "agent/layout.h"

#define USER_SPACE_END (((remote_addr)1 << 47) - RF_PAGE)

bool points_insert(struct points *points, struct debug_point point)
{
    struct watch_pieces pieces;
    if (point.address == 0 || point.address >= USER_SPACE_END)
        return false;
    /* gdb forgets, without removing them, the breakpoints in a library that has been unloaded. */
    if (!point_is_watch(&point))
        points_remove(points, point);
    VEC_PUSH(&points->list, point);
    bool fits = points_cut_watches(points, &pieces);
    points->list.len -= !fits;
    return fits;
}

void points_remove(struct points *points, struct debug_point point)
{
    for (size_t i = 0; i < points->list.len; i++) {
        const struct debug_point *known = &points->list.items[i];
        if (known->kind == point.kind && known->address == point.address &&
            known->length == point.length) {
            VEC_REMOVE(&points->list, i);
            return;
        }
    }
}

bool points_break_at(const struct points *points, remote_addr address)
{
    VEC_EACH(point, &points->list)
        if (point->address == address && !point_is_watch(point))
            return true;
    return false;
}

bool points_cut_watches(const struct points *points, struct watch_pieces *pieces)
{
    pieces->count = 0;
    VEC_EACH(point, &points->list) {
        for (uint64_t done = 0, size; point_is_watch(point) && done < point->length; done += size) {
            for (size = 8; (point->address + done) % size || size > point->length - done;)
                size /= 2;
            if (pieces->count == POINTS_DEBUG_REGISTERS)
                return false;
            pieces->items[pieces->count++] =
                (struct debug_point){ point->kind, point->address + done, size };
        }
    }
    return true;
}

void points_free(struct points *points)
{
    VEC_FREE(&points->list);
}
