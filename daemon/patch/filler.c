#include "daemon/patch/filler.h"

#include "daemon/patch/relocate.h"

#define MAX_STRAIGHT 96
#define PER_ROUND 32

static const struct {
    const char *name;
    uint8_t length, bytes[3];
    bool uses_stack;
} fillers[FILLER_COUNT] = {
    [FILLER_NOP] = { "nop", 1, { 0x90 } },
    [FILLER_MOV] = { "mov", 3, { 0x4d, 0x89, 0xdb } }, /* mov %r11, %r11 */
    [FILLER_PAUSE] = { "pause", 2, { 0xf3, 0x90 } },
    [FILLER_PUSH_POP] = { "push-pop", 2, { 0x50, 0x58 }, .uses_stack = true },
    [FILLER_FENCE] = { "lfence", 3, { 0x0f, 0xae, 0xe8 } },
    [FILLER_VECTOR] = { "movaps", 3, { 0x0f, 0x28, 0xff } }, /* movaps %xmm7, %xmm7 */
};

const char *filler_name(size_t filler)
{
    return filler < FILLER_COUNT ? fillers[filler].name : NULL;
}

const char *filler_placement_name(size_t placement)
{
    static const char *const names[PLACEMENT_COUNT] = { "start", "end", "interleaved" };
    return placement < PLACEMENT_COUNT ? names[placement] : NULL;
}

bool filler_find(const char *name, enum filler *filler)
{
    for (*filler = 0; *filler < FILLER_COUNT; ++*filler)
        if (strcmp(name, filler_name(*filler)) == 0)
            return true;
    return false;
}

bool filler_find_placement(const char *name, enum placement *placement)
{
    for (*placement = 0; *placement < PLACEMENT_COUNT; ++*placement)
        if (strcmp(name, filler_placement_name(*placement)) == 0)
            return true;
    return false;
}

static void emit_run(struct cache *cache, enum filler filler, uint32_t count, remote_addr original,
                     uint8_t borrowed)
{
    bool uses_stack = fillers[filler].uses_stack && count;
    cache_note_origin(cache, original, borrowed)->fit = uses_stack ? FIT_AT_START : FIT_THROUGHOUT;
    if (uses_stack)
        CACHE_EMIT(cache, 0x48, 0x8d, 0x64, 0x24, 0x80); /* lea -128(%rsp), %rsp */
    for (uint32_t i = 0; i < count; i++)
        cache_emit(cache, fillers[filler].bytes, fillers[filler].length);
    if (uses_stack)
        CACHE_EMIT(cache, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0);
}

void filler_emit(struct cache *cache, enum filler filler, uint32_t count, remote_addr original)
{
    uint32_t rounds = count > MAX_STRAIGHT ? count / PER_ROUND : 0;
    emit_run(cache, filler, count - rounds * PER_ROUND, original, RF_NO_REGISTER);
    if (!rounds)
        return;
    relocate_save(cache, RF_RCX, RF_SLOT_RCX);
    CACHE_EMIT(cache, 0xb9); /* mov $rounds, %ecx */
    cache_emit(cache, &rounds, sizeof rounds);
    remote_addr again = cache_here(cache);
    emit_run(cache, filler, PER_ROUND, original, RF_RCX);
    CACHE_EMIT(cache, 0x8d, 0x49, 0xff, 0xe3, 2, 0xeb); /* lea -1(%rcx), %ecx; jrcxz over; jmp */
    CACHE_EMIT(cache, (uint8_t)(again - (cache_here(cache) + 1)));
    relocate_restore(cache, RF_RCX, RF_SLOT_RCX);
}
