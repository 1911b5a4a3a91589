#include "schedules/base/map.h"

#include <assert.h>

#include "schedules/base/memory.h"
#include "schedules/base/mix.h"

static struct map_entry *probe(const struct map *map, uint64_t key)
{
    size_t at = (key * MIX_GOLDEN) >> (64 - __builtin_ctzl(map->cap));
    while (map->entries[at].key && map->entries[at].key != key)
        at = (at + 1) & (map->cap - 1);
    return &map->entries[at];
}

static void grow(struct map *map)
{
    struct map bigger = { .len = map->len, .cap = map->cap ? map->cap * 2 : 16 };
    bigger.entries = must_alloc(bigger.cap, sizeof *bigger.entries);
    MAP_EACH(entry, map)
        *probe(&bigger, entry->key) = *entry;
    free(map->entries);
    *map = bigger;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->len ? probe(map, key)->value : 0;
}

uint64_t *map_slot(struct map *map, uint64_t key)
{
    assert(key != 0);
    if (map->len * 2 >= map->cap)
        grow(map);
    struct map_entry *entry = probe(map, key);
    map->len += !entry->key;
    entry->key = key;
    return &entry->value;
}

void map_clear(struct map *map)
{
    /* A table that was once large must not make every later small use slow. */
    if (map->len * 16 < map->cap)
        map_free(map);
    else if (map->len)
        memset(map->entries, 0, map->cap * sizeof *map->entries);
    map->len = 0;
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){ 0 };
}
