/* A hash table from non-zero 64-bit keys to 64-bit values. All zero is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key, value;
};

struct map {
    struct map_entry *entries;
    size_t len, cap;
};

/* The value of `key`, or 0. */
uint64_t map_get(const struct map *map, uint64_t key);
/* Where the value of `key` is kept, starting as 0. Valid until the next new key. */
uint64_t *map_slot(struct map *map, uint64_t key);
void map_clear(struct map *map);
void map_free(struct map *map);

#define MAP_EACH(entry, map)                                                                     \
    for (struct map_entry *entry = (map)->entries; entry && entry < (map)->entries + (map)->cap; \
         entry++)                                                                                \
        if (entry->key)
