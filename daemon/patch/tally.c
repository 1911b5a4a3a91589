#include "daemon/patch/tally.h"

#include "agent/live/abi.h"
#include "schedules/base/mix.h"

#define GS 0x65
#define REX_W 0x48
#define LE32(value) \
    (uint8_t)(value), (uint8_t)((value) >> 8), (uint8_t)((value) >> 16), (uint8_t)((value) >> 24)
#define KEYS offsetof(struct tally_sheet, pairs)
#define COUNTS (KEYS + offsetof(struct tally_pair, count))

_Static_assert(offsetof(struct tally_sheet, address) == offsetof(struct rf_live_thread, address),
               "the agent finds a thread's record through either");

void tally_emit_count(struct cache *cache, uint32_t counter, bool are_flags_live)
{
    size_t at = offsetof(struct tally_sheet, counters) + counter * sizeof(uint64_t);
    if (!are_flags_live) {
        CACHE_EMIT(cache, GS, REX_W, 0xff, 0x04, 0x25, LE32(at)); /* incq */
        return;
    }
    relocate_save(cache, RF_RCX, RF_SLOT_RCX);
    CACHE_EMIT(cache, GS, REX_W, 0x8b, 0x0c, 0x25, LE32(at)); /* mov counter, %rcx */
    CACHE_EMIT(cache, REX_W, 0x8d, 0x49, 1);                  /* lea 1(%rcx), %rcx */
    CACHE_EMIT(cache, GS, REX_W, 0x89, 0x0c, 0x25, LE32(at));
    relocate_restore(cache, RF_RCX, RF_SLOT_RCX);
}

/* Takes the entry at %rax if it is empty, and otherwise tries the next. */
static void emit_collision(struct cache *cache, remote_addr compare, remote_addr found)
{
    const size_t last = (TALLY_PAIRS - 1) * sizeof(struct tally_pair);
    CACHE_EMIT(cache, GS, REX_W, 0x83, 0xb8, LE32(KEYS), 0, 0x74, 19); /* cmpq $0, key; je */
    CACHE_EMIT(cache, 0x83, 0xc0, sizeof(struct tally_pair));          /* add to %eax */
    CACHE_EMIT(cache, 0x3d, LE32(last), 0x0f, 0x82);                   /* cmp; jb */
    cache_emit_displacement(cache, compare, 0);
    CACHE_EMIT(cache, 0xe9);
    cache_emit_displacement(cache, found, 0);
    CACHE_EMIT(cache, GS, REX_W, 0x89, 0x88, LE32(KEYS), 0xe9); /* mov %rcx, key; jmp */
    cache_emit_displacement(cache, found, 0);
}

void tally_emit_pair(struct cache *cache, uint32_t site, remote_addr original)
{
    CACHE_EMIT(cache, REX_W, 0xc1, 0xe1, TALLY_SITE_BITS, REX_W, 0x81, 0xc9,
               LE32(site)); /* shl; or */
    CACHE_EMIT(cache, REX_W, 0xb8, LE32(MIX_GOLDEN), LE32(MIX_GOLDEN >> 32));
    CACHE_EMIT(cache, REX_W, 0x0f, 0xaf, 0xc1);                                /* imul %rcx, %rax */
    CACHE_EMIT(cache, REX_W, 0xc1, 0xe8, 64 - TALLY_HASH_BITS, 0xc1, 0xe0, 4); /* shr; shl */
    remote_addr compare = cache_here(cache);
    CACHE_EMIT(cache, GS, REX_W, 0x39, 0x88, LE32(KEYS), 0x0f, 0x85); /* cmp %rcx, key; jne */
    cache_emit_displacement(cache, cache_next(cache, CACHE_COLD), 0);
    remote_addr found = cache_here(cache);
    CACHE_EMIT(cache, GS, REX_W, 0xff, 0x80, LE32(COUNTS)); /* incq */
    cache->area = CACHE_COLD;
    cache_note_origin(cache, original, RF_NO_REGISTER)->fit = FIT_NOWHERE;
    emit_collision(cache, compare, found);
    cache->area = CACHE_HOT;
}

void tally_emit_save_flags(struct cache *cache)
{
    CACHE_EMIT(cache, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto %al */
    relocate_save(cache, RF_RAX, offsetof(struct tally_sheet, flags));
}

void tally_emit_restore_flags(struct cache *cache)
{
    relocate_restore(cache, RF_RAX, offsetof(struct tally_sheet, flags));
    CACHE_EMIT(cache, 0x04, 0x7f, 0x9e); /* add $127, %al, which overflows if it is 1; sahf */
}
