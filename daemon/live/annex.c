#include "daemon/live/annex.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/live/process.h"

#define MIB ((uint64_t)1 << 20)
#define RESERVE RF_BULK /* which a live process has no other use for */
#define RESERVE_SIZE ((uint64_t)16 << 30)
#define CACHE_PER_CODE_BYTE 64
#define MIN_CACHE_SIZE (32 * MIB)
#define MAX_CACHE_SIZE (256 * MIB)
#define REACH 0x7f000000
/* Mirrors lie nearer to their modules than this, and a program's heap has that much room. */
#define CACHE_DISTANCE_BELOW 0x34000000
#define CACHE_DISTANCE_ABOVE 0x62000000

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

bool annex_reserve(struct annex_reserve *reserve, const struct task *task, struct commons *commons,
                   struct error *err)
{
    *reserve = (struct annex_reserve){ 0 };
    if (!commons_grow(commons, RESERVE_SIZE, &reserve->offset, err))
        return false;
    return process_map_commons(task, (struct extent){ RESERVE, RESERVE + RESERVE_SIZE },
                               PROT_READ | PROT_EXEC, reserve->offset) ||
           fail(err, "reserving address space in the program (see `racefuzz doctor`)");
}

/* mremap(2): an old size of 0 maps the same shared pages again. It would replace what is there, so
 * the place is claimed first. */
static bool map_again(const struct task *task, uint64_t place, remote_addr at, uint64_t size)
{
    const uint64_t claim[6] = { at, size, PROT_NONE,
                                MAP_FIXED_NOREPLACE | MAP_PRIVATE | MAP_ANONYMOUS, -1ULL };
    const uint64_t again[6] = { RESERVE + place, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, at };
    return (remote_addr)process_call(task, SYS_mmap, claim) == at &&
           (remote_addr)process_call(task, SYS_mremap, again) == at;
}

/* The end of something that is in the way, or 0. */
static remote_addr obstacle_end(const struct process *process, remote_addr at, uint64_t size)
{
    VEC_EACH(mapping, &process->mappings.list)
        if (mapping->start < at + size && mapping->end > at)
            return mapping->end;
    VEC_EACH(entry, &process->code->annexes) {
        const struct annex *annex = *entry;
        if (annex->cache.base < at + size && annex->cache.base + annex->cache_size > at)
            return annex->cache.base + annex->cache_size;
        if (annex->mirror.start < at + size && annex->mirror.start + annex->mirror_size > at)
            return annex->mirror.start + annex->mirror_size;
    }
    return 0;
}

static bool is_low(const struct loaded *loaded)
{
    return loaded->end < REACH;
}

static bool place_mirror(struct annex *annex, const struct task *task)
{
    static const uint8_t upwards[] = { 0x60, 0x3f, 0x37 }, downwards[] = { 0xea, 0xd6, 0xce };
    for (size_t i = 0; i < sizeof upwards; i++) {
        uint32_t top = is_low(&annex->loaded) ? upwards[i] : downwards[i];
        for (size_t j = 0; doors_trap(j); j++) {
            annex->mirror.shift =
                (int32_t)(top << 24 | (uint32_t)doors_trap(j) << 16 | (RF_MIRROR_SHIFT & 0xffff));
            remote_addr start = annex->loaded.start + (remote_addr)annex->mirror.shift;
            annex->mirror.start = start - start % RF_PAGE;
            if (!obstacle_end(task->process, annex->mirror.start, annex->mirror_size) &&
                map_again(task, annex->place + annex->cache_size, annex->mirror.start,
                          annex->mirror_size))
                return true;
        }
    }
    return false;
}

/* 0 if there is no room. */
static remote_addr place_cache(const struct annex *annex, const struct task *task, uint64_t size)
{
    const struct loaded *loaded = &annex->loaded;
    remote_addr low = is_low(loaded) ? loaded->end + CACHE_DISTANCE_ABOVE : loaded->end - REACH;
    remote_addr high =
        is_low(loaded) ? loaded->start + REACH : loaded->start - CACHE_DISTANCE_BELOW;
    for (remote_addr at = round_up(low, MIB), next; at + size <= high; at = round_up(next, MIB)) {
        next = obstacle_end(task->process, at, size);
        if (!next && map_again(task, annex->place, at, size))
            return at;
        next = next ?: at + size;
    }
    return 0;
}

/* So that the caches of a few hundred libraries fit within reach, later ones are smaller. */
static uint64_t choose_cache_size(const struct loaded *loaded, size_t annexes)
{
    uint64_t wanted = (loaded->end - loaded->start) * CACHE_PER_CODE_BYTE;
    uint64_t share = 1 + annexes / 4;
    return round_up(MIN(MAX(wanted, MIN_CACHE_SIZE), MAX_CACHE_SIZE) / share, MIB);
}

struct annex *annex_new(struct annex_reserve *reserve, const struct task *task,
                        const struct commons *commons, const struct loaded *loaded)
{
    AUTO_FREE struct annex *annex = must_alloc(1, sizeof *annex);
    *annex = (struct annex){
        .loaded = *loaded,
        .place = reserve->used,
        .cache_size = choose_cache_size(loaded, task->process->code->annexes.len),
        .mirror_size = round_up(loaded->end - loaded->start, RF_PAGE) + (uint64_t)2 * RF_PAGE,
    };
    uint64_t size = annex->cache_size + annex->mirror_size;
    if (reserve->used + size > RESERVE_SIZE || !place_mirror(annex, task))
        return NULL;
    reserve->used += size;
    remote_addr base;
    while (!(base = place_cache(annex, task, annex->cache_size)) && annex->cache_size > MIB)
        annex->cache_size = round_up(annex->cache_size / 2, MIB);
    struct error ignored;
    uint8_t *memory =
        base ? commons_map(commons, reserve->offset + annex->place, size, &ignored) : NULL;
    if (!memory)
        return NULL;
    cache_init_near(&annex->cache, memory, base, (uint32_t)annex->cache_size);
    annex->mirror.pads = memory + size - annex->mirror_size;
    return TAKE_PTR(annex);
}

static uint64_t mirror_place(const struct annex *annex)
{
    return annex->place + (uint64_t)(annex->mirror.pads - annex->cache.code);
}

bool annex_share(const struct annex *annex, const struct task *task)
{
    const struct mapping *mapping = mappings_find(&task->process->mappings, annex->cache.base);
    if (mapping)
        return strncmp(mapping->path, COMMONS_PATH, strlen(COMMONS_PATH)) == 0;
    return map_again(task, annex->place, annex->cache.base, annex->cache_size) &&
           map_again(task, mirror_place(annex), annex->mirror.start, annex->mirror_size);
}

void annex_free(struct annex *annex)
{
    size_t size = mirror_place(annex) - annex->place + annex->mirror_size;
    madvise(annex->cache.code, size, MADV_REMOVE);
    munmap(annex->cache.code, size);
    cache_free(&annex->cache);
    map_free(&annex->mirror.origins);
    free(annex);
}

remote_addr annex_origin(const struct annex *annex, remote_addr address)
{
    const struct origin *origin = cache_origin(&annex->cache, address);
    if (origin)
        return origin->address;
    return address - annex->mirror.start < annex->mirror_size
               ? map_get(&annex->mirror.origins, address)
               : 0;
}
