#include "agent/range_set.h"

#include "agent/run.h"

/* The index of the first range that ends after `address`. */
static uint64_t first_after(const struct range_set *set, uint64_t address)
{
    uint64_t low = 0, high = set->len;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (set->ranges[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Replaces the entries [from, to) by room for `count`. */
static struct range *splice(struct range_set *set, uint64_t from, uint64_t to, uint64_t count)
{
    if (set->len + count - (to - from) > RANGE_SET_CAPACITY)
        run_refuse(RF_TOO_MANY_MAPPINGS, 0);
    if (from + count != to && to < set->len)
        memmove(&set->ranges[from + count], &set->ranges[to],
                (set->len - to) * sizeof *set->ranges);
    set->len += count - (to - from);
    return &set->ranges[from];
}

struct range *range_set_find(struct range_set *set, uint64_t start, uint64_t end)
{
    uint64_t at = first_after(set, start);
    return at < set->len && set->ranges[at].start < end ? &set->ranges[at] : NULL;
}

void range_set_insert(struct range_set *set, struct range range)
{
    uint64_t at = first_after(set, range.start);
    *splice(set, at, at, 1) = range;
}

void range_set_add(struct range_set *set, uint64_t start, uint64_t end)
{
    uint64_t from = first_after(set, start - 1), to = from;
    for (; to < set->len && set->ranges[to].start <= end; to++) {
        start = MIN(start, set->ranges[to].start);
        end = MAX(end, set->ranges[to].end);
    }
    *splice(set, from, to, 1) = (struct range){ .start = start, .end = end };
}

void range_set_remove(struct range_set *set, uint64_t start, uint64_t end)
{
    uint64_t from = first_after(set, start), to = from;
    while (to < set->len && set->ranges[to].start < end)
        to++;
    if (from == to)
        return;
    struct range below = { .start = set->ranges[from].start, .end = start };
    struct range above = { .start = end, .end = set->ranges[to - 1].end };
    bool keeps_below = below.start < below.end, keeps_above = above.start < above.end;
    struct range *room = splice(set, from, to, (uint64_t)keeps_below + keeps_above);
    if (keeps_below)
        *room++ = below;
    if (keeps_above)
        *room = above;
}

uint64_t range_set_first_gap(struct range_set *set, uint64_t low, uint64_t high, uint64_t size)
{
    for (uint64_t at = first_after(set, low); at < set->len && set->ranges[at].start < high; at++) {
        if (set->ranges[at].start >= low + size)
            break;
        low = set->ranges[at].end;
    }
    return low <= high && size <= high - low ? low : 0;
}
