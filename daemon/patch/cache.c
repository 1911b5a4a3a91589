#include "daemon/patch/cache.h"

#define AREA_SIZE ((RF_MODULES - RF_CACHE) / 2)
#define MARGIN 0x40000
#define FIRST_LOOKUP_SIZE 2048

static size_t lookup_index(const struct cache *cache, uint64_t key)
{
    size_t at = rf_lookup_start(key) / sizeof(struct rf_lookup);
    for (;; at++) {
        at &= cache->lookup.len - 1;
        if (cache->lookup.items[at].key == key || cache->lookup.items[at].key == 0)
            return at;
    }
}

static void rebuild_lookup(struct cache *cache, size_t size)
{
    AUTO_FREE struct rf_lookup *old = cache->lookup.items;
    size_t old_size = cache->lookup.len;
    cache->lookup.items = must_alloc(size, sizeof *old);
    cache->lookup.len = cache->lookup.cap = size;
    cache->lookup_used = 0;
    for (size_t i = 0; i < old_size; i++) {
        if (old[i].target) {
            cache->lookup.items[lookup_index(cache, old[i].key)] = old[i];
            cache->lookup_used++;
        }
    }
    memcpy(cache->shared->lookup, cache->lookup.items, size * sizeof *old);
    cache->shared->slots.lookup_mask = (size - 1) * sizeof *old;
}

void cache_init(struct cache *cache, uint8_t *code, struct rf_shared *shared,
                const struct rf_entries *entries)
{
    cache_init_near(cache, code, RF_CACHE, 2 * AREA_SIZE);
    cache->used[CACHE_HOT] = 16; /* offset 0 means "none" to the agent */
    cache->shared = shared;
    cache->entries = *entries;
    rebuild_lookup(cache, FIRST_LOOKUP_SIZE);
}

void cache_init_near(struct cache *cache, uint8_t *code, remote_addr base, uint32_t size)
{
    *cache = (struct cache){ .base = base, .area_size = size / 2, .used = { 0, size / 2 } };
    cache->code = code;
}

void cache_free(struct cache *cache)
{
    VEC_FREE(&cache->origins[CACHE_HOT]);
    VEC_FREE(&cache->origins[CACHE_COLD]);
    VEC_FREE(&cache->lookup);
    VEC_FREE(&cache->arrivals);
}

bool cache_has_room(const struct cache *cache)
{
    return cache_room(cache, CACHE_HOT) > MARGIN && cache_room(cache, CACHE_COLD) > MARGIN &&
           cache->lookup_used < RF_MAX_LOOKUP / 4 * 3;
}

bool cache_reaches(const struct cache *cache, remote_addr address)
{
    int64_t distance = (int64_t)(address - cache->base);
    if (!cache->shared)
        return distance <= INT32_MAX && distance - 2 * (int64_t)cache->area_size >= INT32_MIN;
    return address >= RF_BASE && address < RF_MIRROR_END;
}

void cache_emit_displacement(struct cache *cache, remote_addr target, size_t tail)
{
    uint32_t displacement = (uint32_t)(target - (cache_here(cache) + sizeof displacement + tail));
    cache_emit(cache, &displacement, sizeof displacement);
}

void cache_relink(struct cache *cache, remote_addr where, remote_addr target)
{
    uint32_t displacement = (uint32_t)(target - (where + sizeof displacement));
    memcpy(cache->code + (where - cache->base), &displacement, sizeof displacement);
}

struct origin *cache_note_origin(struct cache *cache, remote_addr address, uint8_t borrowed)
{
    struct origin origin = { cache->used[cache->area], borrowed, .address = address };
    __auto_type origins = &cache->origins[cache->area];
    if (origins->len && origins->items[origins->len - 1].offset == origin.offset)
        origins->len--;
    return VEC_PUSH(origins, origin);
}

const struct origin *cache_origin(const struct cache *cache, remote_addr address)
{
    uint64_t offset = address - cache->base;
    enum cache_area area = offset < cache->area_size ? CACHE_HOT : CACHE_COLD;
    if (offset > cache->used[area])
        return NULL;
    size_t low = 0, high = cache->origins[area].len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (cache->origins[area].items[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &cache->origins[area].items[low - 1] : NULL;
}

void cache_set_lookup(struct cache *cache, uint64_t key, remote_addr target)
{
    if (cache->lookup_used * 2 >= cache->lookup.len && cache->lookup.len < RF_MAX_LOOKUP)
        rebuild_lookup(cache, cache->lookup.len * 2);
    size_t at = lookup_index(cache, key);
    cache->lookup_used += !cache->lookup.items[at].key;
    cache->shared->lookup[at] = cache->lookup.items[at] = (struct rf_lookup){ key, target };
}

remote_addr cache_lookup(const struct cache *cache, uint64_t key)
{
    return cache->lookup.items[lookup_index(cache, key)].target;
}
