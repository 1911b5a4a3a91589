#include "schedules/conflicts.h"

#include "schedules/lineage.h"
#include "schedules/sharing.h"

#define GRANULE 8
#define PAGE 4096
/* A larger access only meets the granules that are known already. */
#define MAX_SMALL_ACCESS 64
#define MAX_RANGE_PAGES 4096
#define MAX_RANGE_CELLS 256
/* Threads that are remembered as doing the same thing to one granule, and things in all. */
#define MAX_TWINS 3
#define MAX_USES 24
#define MAX_PAIRS 200000

/* Lists are linked by 1 + index, so that 0 ends them. */

/* One actor's accesses to one granule from one place. */
struct use {
    uint64_t place, rivals;
    uint32_t actor, first, last;
    uint32_t next;
    uint8_t bytes;
    bool writes;
};

struct cell {
    uint64_t granule;
    uint32_t uses; /* newest first */
    uint32_t next_in_page;
    uint32_t last_write;
};

struct shadow {
    const struct trace *trace;
    struct conflicts *found;
    struct lineage lineage, synchronised;
    struct sharing sharing;
    VEC(struct cell) cells;
    VEC(struct use) uses;
    struct map cell_at, page_at, pair_at;
    uint32_t *use_of; /* for each event, its use of the last granule where that had rivals, or its
                         first */
    uint64_t random;
};

static void shadow_free(struct shadow *shadow)
{
    lineage_free(&shadow->lineage);
    lineage_free(&shadow->synchronised);
    sharing_free(&shadow->sharing);
    VEC_FREE(&shadow->cells);
    VEC_FREE(&shadow->uses);
    map_free(&shadow->cell_at);
    map_free(&shadow->page_at);
    map_free(&shadow->pair_at);
    free(shadow->use_of);
}

static struct cell *cell_for(struct shadow *shadow, uint64_t granule)
{
    uint64_t *number = map_slot(&shadow->cell_at, granule + 1);
    if (!*number) {
        uint64_t *in_page = map_slot(&shadow->page_at, granule / (PAGE / GRANULE) + 1);
        VEC_PUSH(&shadow->cells,
                 (struct cell){ .granule = granule, .next_in_page = (uint32_t)*in_page });
        *number = *in_page = shadow->cells.len;
    }
    return &shadow->cells.items[*number - 1];
}

static void note_pair(struct shadow *shadow, const struct use *use, uint64_t place, uint32_t index,
                      uint32_t thread)
{
    struct conflicts *found = shadow->found;
    uint64_t key = (use->place * 3 + mix64(place)) | 1, number = map_get(&shadow->pair_at, key);
    struct conflict nearest = { use->last, index };
    bool is_data_race = !lineage_orders(&shadow->synchronised, use->actor / 2, use->last, thread);
    if (!number && found->pairs.len < MAX_PAIRS) {
        bool first_counts = !lineage_orders(&shadow->lineage, use->actor / 2, use->first, thread);
        struct conflict first = { first_counts ? use->first : use->last, index };
        VEC_PUSH(&found->pairs, (struct pair){ .instances = { first, nearest, nearest },
                                               .count = 1,
                                               .is_data_race = is_data_race });
        *map_slot(&shadow->pair_at, key) = found->pairs.len;
    }
    if (!number)
        return;
    struct pair *pair = &found->pairs.items[number - 1];
    const struct conflict *first = &pair->instances[INSTANCE_FIRST];
    const struct event *events = shadow->trace->events.items;
    if (is_data_race && !pair->is_data_race)
        pair->instances[INSTANCE_FIRST] = nearest;
    pair->is_data_race |= is_data_race;
    pair->has_twins |=
        events[first->earlier].thread != use->actor / 2 && events[first->later].thread == thread;
    if (pair->instances[INSTANCE_LAST].later != index)
        pair->instances[INSTANCE_LAST] = nearest;
    if (mix_below(&shadow->random, ++pair->count) == 0)
        pair->instances[INSTANCE_RANDOM] = nearest;
}

/* Unlinks the oldest of too many twins, and whatever is past the end of a long list. */
static void thin_uses(struct shadow *shadow, struct cell *cell, uint64_t place)
{
    uint32_t twins = 0, count = 0;
    for (uint32_t *link = &cell->uses; *link;) {
        struct use *use = &shadow->uses.items[*link - 1];
        if ((use->place == place && ++twins >= MAX_TWINS) || ++count >= MAX_USES)
            *link = use->next;
        else
            link = &use->next;
    }
}

static uint32_t own_use(struct shadow *shadow, struct cell *cell, struct use wanted)
{
    for (uint32_t number = cell->uses; number; number = shadow->uses.items[number - 1].next) {
        const struct use *use = &shadow->uses.items[number - 1];
        if (use->place == wanted.place && use->actor == wanted.actor &&
            use->writes == wanted.writes)
            return number;
    }
    thin_uses(shadow, cell, wanted.place);
    wanted.next = cell->uses;
    VEC_PUSH(&shadow->uses, wanted);
    return cell->uses = (uint32_t)shadow->uses.len;
}

static void meet_others(struct shadow *shadow, const struct cell *cell, struct use *own,
                        uint8_t bytes, uint32_t index)
{
    for (uint32_t number = cell->uses; number; number = shadow->uses.items[number - 1].next) {
        struct use *other = &shadow->uses.items[number - 1];
        if (other->actor == own->actor || !(other->writes || own->writes) ||
            !(other->bytes & bytes) ||
            lineage_orders(&shadow->lineage, other->actor / 2, other->last, own->actor / 2))
            continue;
        other->rivals |= (uint64_t)1 << own->actor % 64;
        own->rivals |= (uint64_t)1 << other->actor % 64;
        note_pair(shadow, other, own->place, index, own->actor / 2);
    }
}

static void note_reads_from(struct shadow *shadow, const struct cell *cell, uint32_t index)
{
    const struct event *events = shadow->trace->events.items, *read = &events[index];
    const struct event *write = cell->last_write ? &events[cell->last_write - 1] : NULL;
    if (write && (read->flags & EVENT_READS) && event_actor(write) != event_actor(read) &&
        events_conflict(write, read) &&
        !lineage_orders(&shadow->lineage, write->thread, cell->last_write - 1, read->thread))
        VEC_PUSH(&shadow->found->reads_from, (struct conflict){ cell->last_write - 1, index });
}

static void touch_cell(struct shadow *shadow, struct cell *cell, uint32_t index)
{
    const struct event *event = &shadow->trace->events.items[index];
    uint64_t start = cell->granule * GRANULE;
    unsigned low = (unsigned)(MAX(event->address, start) - start),
             high = (unsigned)MIN(event->address + event->size - start, GRANULE);
    uint8_t bytes = (uint8_t)((1U << high) - (1U << low));
    if (event->kind == EVENT_ALLOCATE) {
        cell->uses = cell->last_write = 0;
        return;
    }
    uint32_t number = own_use(shadow, cell,
                              (struct use){ .place = event_place(event),
                                            .actor = event_actor(event),
                                            .first = index,
                                            .writes = event_writes(event) });
    struct use *own = &shadow->uses.items[number - 1];
    meet_others(shadow, cell, own, bytes, index);
    if (!shadow->use_of[index] || own->rivals)
        shadow->use_of[index] = number;
    if (cell->granule == event->address / GRANULE)
        note_reads_from(shadow, cell, index);
    own->bytes |= bytes;
    own->last = index;
    cell->last_write = own->writes ? index + 1 : cell->last_write;
}

static void touch_range(struct shadow *shadow, uint32_t index, uint64_t first, uint64_t last)
{
    const uint64_t per_page = PAGE / GRANULE;
    size_t touched = 0;
    bool is_reset = shadow->trace->events.items[index].kind == EVENT_ALLOCATE;
    for (uint64_t page = first / per_page;
         page <= MIN(last / per_page, first / per_page + MAX_RANGE_PAGES); page++) {
        for (uint64_t number = map_get(&shadow->page_at, page + 1); number;
             number = shadow->cells.items[number - 1].next_in_page) {
            struct cell *cell = &shadow->cells.items[number - 1];
            if (cell->granule < first || cell->granule > last)
                continue;
            if (!is_reset && touched++ == MAX_RANGE_CELLS)
                return;
            touch_cell(shadow, cell, index);
        }
    }
}

static void touch(struct shadow *shadow, uint32_t index)
{
    const struct event *event = &shadow->trace->events.items[index];
    uint64_t first = event->address / GRANULE, last = (event->address + event->size - 1) / GRANULE;
    if (event->size <= MAX_SMALL_ACCESS && event->kind == EVENT_ACCESS) {
        for (uint64_t granule = first; granule <= last; granule++)
            if (sharing_may_conflict(&shadow->sharing, granule * GRANULE))
                touch_cell(shadow, cell_for(shadow, granule), index);
        return;
    }
    if (event->kind == EVENT_ACCESS) {
        cell_for(shadow, first);
        cell_for(shadow, last);
    }
    touch_range(shadow, index, first, last);
}

void conflicts_find(struct conflicts *conflicts, const struct trace *trace, uint64_t seed)
{
    AUTO(shadow_free) struct shadow shadow = { .trace = trace, .found = conflicts, .random = seed };
    sharing_find(&shadow.sharing, trace);
    lineage_init(&shadow.lineage, trace, false);
    if (trace->is_sampled)
        lineage_init(&shadow.synchronised, trace, true);
    shadow.use_of = must_alloc(trace->events.len, sizeof *shadow.use_of);
    conflicts->pairs.len = conflicts->reads_from.len = 0;
    for (uint32_t i = 0; i < trace->events.len; i++) {
        const struct event *event = &trace->events.items[i];
        lineage_advance(&shadow.lineage, event, i);
        if (trace->is_sampled)
            lineage_advance(&shadow.synchronised, event, i);
        if (event->kind <= EVENT_FREE && event->size && event->site &&
            event->address + event->size > event->address)
            touch(&shadow, i);
    }
    VEC_RESERVE(&conflicts->rivals, trace->events.len);
    conflicts->rivals.len = trace->events.len;
    for (size_t i = 0; i < trace->events.len; i++)
        conflicts->rivals.items[i] =
            shadow.use_of[i] ? shadow.uses.items[shadow.use_of[i] - 1].rivals : 0;
}

void conflicts_free(struct conflicts *conflicts)
{
    VEC_FREE(&conflicts->pairs);
    VEC_FREE(&conflicts->rivals);
    VEC_FREE(&conflicts->reads_from);
}
