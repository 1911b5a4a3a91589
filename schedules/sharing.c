#include "schedules/sharing.h"

#define MAX_UNITS 1024
#define MIN_ENTRIES 1024
#define MAX_ENTRIES (1 << 22)

/* An entry is 0, or these and 1 + the last actor. */
#define WRITTEN (1U << 31)
#define SHARED (1U << 30)
#define ACTOR (SHARED - 1)

/* An access is noted at the first scale that is meant for its size. */
static const struct scale {
    uint32_t max_size, unit_bits;
} scales[SHARING_SCALES] = { { 128, 3 }, { 16384, 8 }, { UINT32_MAX, 14 } };

/* Neighbours stay neighbours, for the cache's sake. */
static uint32_t *entry_of(const struct sharing *sharing, size_t scale, uint64_t unit)
{
    return &sharing->tables[scale][(unit + ((unit >> 9) * MIX_GOLDEN >> 32)) & sharing->mask];
}

static uint32_t merge(uint32_t a, uint32_t b)
{
    bool differ = a && b && ((a ^ b) & ACTOR);
    return (b ? (a & ~ACTOR) | b : a) | (differ ? SHARED : 0);
}

static void note(struct sharing *sharing, const struct event *event)
{
    size_t scale = 0;
    while (scale + 1 < SHARING_SCALES && event->size > scales[scale].max_size)
        scale++;
    uint64_t first = event->address >> scales[scale].unit_bits,
             last = (event->address + event->size - 1) >> scales[scale].unit_bits;
    uint32_t use = (1 + event_actor(event)) | (event_writes(event) ? WRITTEN : 0);
    for (uint64_t unit = first; unit <= MIN(last, first + MAX_UNITS); unit++) {
        uint32_t *entry = entry_of(sharing, scale, unit);
        *entry = merge(*entry, use);
    }
}

void sharing_find(struct sharing *sharing, const struct trace *trace)
{
    size_t count = MIN_ENTRIES;
    while (count < trace->events.len && count < MAX_ENTRIES)
        count *= 2;
    sharing->mask = count - 1;
    for (size_t scale = 0; scale < SHARING_SCALES; scale++)
        sharing->tables[scale] = must_alloc(count, sizeof **sharing->tables);
    VEC_EACH(event, &trace->events)
        if (event_touches(event) && event->size)
            note(sharing, event);
}

void sharing_free(struct sharing *sharing)
{
    for (size_t scale = 0; scale < SHARING_SCALES; scale++)
        free(sharing->tables[scale]);
}

bool sharing_may_conflict(const struct sharing *sharing, uint64_t address)
{
    uint32_t uses = 0;
    for (size_t scale = 0; scale < SHARING_SCALES; scale++)
        uses = merge(uses, *entry_of(sharing, scale, address >> scales[scale].unit_bits));
    return (uses & (WRITTEN | SHARED)) == (WRITTEN | SHARED);
}
