/* The relocated code of one address space, written straight into memory that the target has mapped
 * at RF_CACHE. Code is only ever added, so a parked thread can always go on where it stopped.
 * Beside it are the way back (which original instruction is this?) and the agent's lookup table.
 * A near cache lies beside one module of a live process instead, and has no table. */
#pragma once

#include "agent/abi.h"
#include "daemon/os.h"
#include "schedules/base/memory.h"

/* The usual path goes in the first half and everything else in the second, out of its way. */
enum cache_area { CACHE_HOT, CACHE_COLD };

/* Where in an origin's code a real thread's state is exactly that of the original. */
enum origin_fit { FIT_AT_START, FIT_NOWHERE, FIT_THROUGHOUT };

/* From `offset` on, the code stands for the instruction at `address`. */
struct origin {
    uint32_t offset;
    uint8_t borrowed; /* a register whose value is in rf_slots.scratch or, for rcx, .rcx */
    uint8_t fit;      /* enum origin_fit */
    bool is_counted;  /* the instruction has not run, but its block's counter says so */
    remote_addr address;
};

/* As origin.borrowed: all that is left of the instruction is to jump to the `target` slot. */
#define ORIGIN_JUMPING (RF_NO_REGISTER + 1)

struct cache {
    uint8_t *code;
    remote_addr base;
    uint32_t area_size;
    struct rf_shared *shared; /* NULL if it is a near one */
    struct rf_entries entries;
    remote_addr live_probe; /* if not 0, the code is for real threads, and its probes call this */
    enum cache_area area;   /* where emitting goes */
    uint32_t used[2];
    VEC(struct origin) origins[2];
    VEC(struct rf_lookup) lookup; /* the daemon's own copy of the table */
    size_t lookup_used;
    /* For a debugger: each copied instruction's address, and where its copy begins, with any probe.
     */
    bool notes_arrivals;
    VEC(struct rf_lookup) arrivals;
};

void cache_init(struct cache *cache, uint8_t *code, struct rf_shared *shared,
                const struct rf_entries *entries);
void cache_init_near(struct cache *cache, uint8_t *code, remote_addr base, uint32_t size);
void cache_free(struct cache *cache);
/* Whether another few hundred instructions surely fit. */
bool cache_has_room(const struct cache *cache);

static inline bool cache_is_for_real_threads(const struct cache *cache)
{
    return cache->live_probe || !cache->shared;
}

static inline size_t cache_room(const struct cache *cache, enum cache_area area)
{
    return (size_t)cache->area_size * (area + 1) - cache->used[area];
}

static inline remote_addr cache_next(const struct cache *cache, enum cache_area area)
{
    return cache->base + cache->used[area];
}

static inline remote_addr cache_here(const struct cache *cache)
{
    return cache_next(cache, cache->area);
}

static inline void cache_emit(struct cache *cache, const void *bytes, size_t len)
{
    memcpy(cache->code + cache->used[cache->area], bytes, len);
    cache->used[cache->area] += (uint32_t)len;
}

#define CACHE_EMIT(cache, ...) \
    cache_emit(cache, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

/* Whether a 32-bit displacement from anywhere in the cache reaches `address`. */
bool cache_reaches(const struct cache *cache, remote_addr address);
/* Emits the displacement to `target`, in an instruction that has `tail` more bytes after it. */
void cache_emit_displacement(struct cache *cache, remote_addr target, size_t tail);
/* Points the displacement that was emitted at `where` at `target` instead. */
void cache_relink(struct cache *cache, remote_addr where, remote_addr target);

/* Valid until the next is noted. */
struct origin *cache_note_origin(struct cache *cache, remote_addr address, uint8_t borrowed);
/* NULL if `address` is not in relocated code. */
const struct origin *cache_origin(const struct cache *cache, remote_addr address);

/* A `target` of 0 says that there is none, and is only for keys with RF_LOOKUP_PATCHED. */
void cache_set_lookup(struct cache *cache, uint64_t key, remote_addr target);
remote_addr cache_lookup(const struct cache *cache, uint64_t key);
