#include "daemon/patch/relocate.h"

#include "agent/live/abi.h"

#define SLOT(name) (RF_SHARED + offsetof(struct rf_shared, slots.name))
#define REX_W 0x48
#define MOV_STORE 0x89
#define MOV_LOAD 0x8b
#define JMP 0xe9
#define RIP_RELATIVE(reg) (((reg)&7) << 3 | 5)

#define GS 0x65

_Static_assert(offsetof(struct rf_live_thread, rcx) == RF_SLOT_RCX &&
                   offsetof(struct rf_live_thread, scratch) == RF_SLOT_SCRATCH &&
                   offsetof(struct rf_live_thread, target) == RF_SLOT_TARGET,
               "a real thread's slots are laid out like the shared ones");

/* The operand bytes for a real thread's own copy of `slot`, after a GS prefix. */
static void emit_own_slot(struct cache *cache, uint8_t reg, remote_addr slot)
{
    CACHE_EMIT(cache, (reg & 7) << 3 | 4, 0x25, (uint8_t)(slot - SLOT(rcx)), 0, 0, 0);
}

static void emit_slot_move(struct cache *cache, uint8_t opcode, uint8_t reg, remote_addr slot)
{
    if (cache_is_for_real_threads(cache)) {
        CACHE_EMIT(cache, GS, REX_W | (reg >> 3) << 2, opcode);
        emit_own_slot(cache, reg, slot);
        return;
    }
    CACHE_EMIT(cache, REX_W | (reg >> 3) << 2, opcode, RIP_RELATIVE(reg));
    cache_emit_displacement(cache, slot, 0);
}

void relocate_save(struct cache *cache, uint8_t reg, unsigned slot)
{
    emit_slot_move(cache, MOV_STORE, reg, SLOT(rcx) + slot);
}

void relocate_restore(struct cache *cache, uint8_t reg, unsigned slot)
{
    emit_slot_move(cache, MOV_LOAD, reg, SLOT(rcx) + slot);
}

static void emit_store32(struct cache *cache, remote_addr to, uint32_t value)
{
    CACHE_EMIT(cache, 0xc7, RIP_RELATIVE(0));
    cache_emit_displacement(cache, to, sizeof value);
    cache_emit(cache, &value, sizeof value);
}

static void emit_load_constant(struct cache *cache, uint8_t reg, uint64_t value)
{
    CACHE_EMIT(cache, REX_W | reg >> 3, 0xb8 + (reg & 7));
    cache_emit(cache, &value, sizeof value);
}

static void emit_near_jump(struct cache *cache, remote_addr target)
{
    CACHE_EMIT(cache, JMP);
    cache_emit_displacement(cache, target, 0);
}

static remote_addr emit_cold_word(struct cache *cache, uint64_t value)
{
    enum cache_area area = cache->area;
    cache->area = CACHE_COLD;
    cache->used[CACHE_COLD] = (cache->used[CACHE_COLD] + 7) & ~7U;
    remote_addr where = cache_here(cache);
    cache_emit(cache, &value, sizeof value);
    cache->area = area;
    return where;
}

/* An address in reach that leads to `target`. */
static remote_addr within_reach(struct cache *cache, remote_addr target)
{
    if (cache_reaches(cache, target))
        return target;
    remote_addr word = emit_cold_word(cache, target);
    cache->area = CACHE_COLD;
    remote_addr veneer = cache_here(cache);
    CACHE_EMIT(cache, 0xff, RIP_RELATIVE(4));
    cache_emit_displacement(cache, word, 0);
    cache->area = CACHE_HOT;
    return veneer;
}

static void emit_link(const struct relocator *relocator, remote_addr target)
{
    if (relocator->link)
        relocator->link(relocator->context, target);
    else
        cache_emit_displacement(relocator->cache, within_reach(relocator->cache, target), 0);
}

void relocate_jump(const struct relocator *relocator, remote_addr target)
{
    CACHE_EMIT(relocator->cache, JMP);
    emit_link(relocator, target);
}

remote_addr relocate_lookup(struct cache *cache, remote_addr target)
{
    cache->area = CACHE_COLD;
    remote_addr start = cache_here(cache);
    emit_slot_move(cache, MOV_STORE, RF_RCX, SLOT(rcx));
    emit_load_constant(cache, RF_RCX, target);
    emit_near_jump(cache, cache->entries.lookup);
    cache->area = CACHE_HOT;
    return start;
}

void relocate_mark_seen(struct cache *cache, uint32_t block)
{
    CACHE_EMIT(cache, 0xc6, RIP_RELATIVE(0));
    cache_emit_displacement(cache, RF_SHARED + offsetof(struct rf_shared, block_seen) + block, 1);
    CACHE_EMIT(cache, 1);
}

#define ENTER_SIZE 25

static void emit_enter(struct cache *cache, uint32_t site, remote_addr resume)
{
    emit_store32(cache, SLOT(site), site);
    emit_store32(cache, SLOT(resume), (uint32_t)(resume - RF_CACHE));
    emit_near_jump(cache, cache->entries.enter);
}

static bool flags_are_dead(const struct insn *insns, size_t count)
{
    for (size_t i = 0; i < count && !insns[i].reads_flags; i++)
        if (insns[i].sets_flags)
            return true;
    return false;
}

static void emit_countdown(struct cache *cache, uint32_t site, bool may_set_flags)
{
    remote_addr counter =
        RF_SHARED + offsetof(struct rf_shared, countdown) + site * sizeof(uint32_t);
    remote_addr at_zero = cache_next(cache, CACHE_COLD);
    if (may_set_flags) {
        CACHE_EMIT(cache, 0x83, RIP_RELATIVE(5)); /* subl $1, counter */
        cache_emit_displacement(cache, counter, 1);
        CACHE_EMIT(cache, 1, 0x0f, 0x84); /* jz */
        cache_emit_displacement(cache, at_zero, 0);
    } else {
        emit_slot_move(cache, MOV_STORE, RF_RCX, SLOT(rcx));
        CACHE_EMIT(cache, MOV_LOAD, RIP_RELATIVE(RF_RCX));
        cache_emit_displacement(cache, counter, 0);
        CACHE_EMIT(cache, 0x8d, 0x49, 0xff, MOV_STORE,
                   RIP_RELATIVE(RF_RCX)); /* lea -1(%rcx), %ecx */
        cache_emit_displacement(cache, counter, 0);
        CACHE_EMIT(cache, 0xe3, 2, 0xeb, 5); /* jrcxz to the far jump; jmp over it */
        emit_near_jump(cache, at_zero);
        emit_slot_move(cache, MOV_LOAD, RF_RCX, SLOT(rcx));
    }
    remote_addr resume = cache_here(cache);
    cache->area = CACHE_COLD;
    if (!may_set_flags)
        emit_slot_move(cache, MOV_LOAD, RF_RCX, SLOT(rcx));
    emit_enter(cache, site, resume);
    cache->area = CACHE_HOT;
}

static void emit_plain(struct cache *cache, const struct insn *insn)
{
    size_t displacement_at = insn->modrm_offset + 1U, tail = insn->length - displacement_at - 4;
    if (!insn->is_rip_relative) {
        cache_emit(cache, insn->bytes, insn->length);
    } else if (cache_reaches(cache, insn->target)) {
        cache_emit(cache, insn->bytes, displacement_at);
        cache_emit_displacement(cache, insn->target, tail);
        cache_emit(cache, insn->bytes + displacement_at + 4, tail);
    } else {
        uint8_t spare = insn->spare_register;
        emit_slot_move(cache, MOV_STORE, spare, SLOT(scratch));
        cache_note_origin(cache, insn->address, spare)->fit = FIT_NOWHERE;
        emit_load_constant(cache, spare, insn->target);
        cache_emit(cache, insn->bytes, insn->modrm_offset);
        CACHE_EMIT(cache, 0x80 | (insn->bytes[insn->modrm_offset] & 0x38) | (spare & 7), 0, 0, 0,
                   0);
        cache_emit(cache, insn->bytes + displacement_at + 4, tail);
        if (cache_is_for_real_threads(cache)) /* a signal may come here */
            cache_note_origin(cache, insn_end(insn), spare)->fit = FIT_NOWHERE;
        emit_slot_move(cache, MOV_LOAD, spare, SLOT(scratch));
    }
}

static void borrow_rcx(struct cache *cache, const struct insn *insn)
{
    emit_slot_move(cache, MOV_STORE, RF_RCX, SLOT(rcx));
    cache_note_origin(cache, insn->address, RF_RCX)->fit = FIT_NOWHERE;
}

void relocate_load_destination(struct cache *cache, const struct insn *insn)
{
    borrow_rcx(cache, insn);
    if (insn->is_rip_relative)
        emit_load_constant(cache, RF_RCX, insn->target);
    if (insn->segment_prefix)
        CACHE_EMIT(cache, insn->segment_prefix);
    if (insn->is_rip_relative) {
        CACHE_EMIT(cache, REX_W, MOV_LOAD, RF_RCX << 3 | RF_RCX);
        return;
    }
    const uint8_t *modrm = insn->bytes + insn->modrm_offset;
    CACHE_EMIT(cache, REX_W | (insn->rex & 3), MOV_LOAD, (*modrm & 0xc7) | RF_RCX << 3);
    cache_emit(cache, modrm + 1, insn->length - insn->modrm_offset - 1U);
}

void relocate_push(struct cache *cache, uint64_t value)
{
    CACHE_EMIT(cache, 0xff, RIP_RELATIVE(6));
    cache_emit_displacement(cache, emit_cold_word(cache, value), 0);
}

static void emit_return_address(const struct relocator *relocator, const struct insn *insn)
{
    struct cache *cache = relocator->cache;
    /* A call over one byte, whose return address is dropped, keeps the processor's stack of
     * predicted returns in step: only this return is mispredicted, not all that follow. */
    if (!cache->shared)
        CACHE_EMIT(cache, 0xe8, 1, 0, 0, 0, 0xcc, REX_W, 0x8d, 0x64, 0x24, 8);
    relocate_push(cache, insn_end(insn));
    if (relocator->notes_calls)
        emit_store32(cache, SLOT(caller), (uint32_t)insn->address);
}

static void emit_live_indirect(const struct relocator *relocator, const struct insn *insn)
{
    struct cache *cache = relocator->cache;
    relocate_load_destination(cache, insn);
    emit_slot_move(cache, MOV_STORE, RF_RCX, SLOT(target));
    emit_slot_move(cache, MOV_LOAD, RF_RCX, SLOT(rcx));
    if (insn->flow == FLOW_INDIRECT_CALL)
        emit_return_address(relocator, insn);
    cache_note_origin(cache, insn->address, ORIGIN_JUMPING)->fit = FIT_NOWHERE;
    CACHE_EMIT(cache, GS, 0xff); /* jmp */
    emit_own_slot(cache, 4, SLOT(target));
}

static void emit_indirect(const struct relocator *relocator, const struct insn *insn)
{
    struct cache *cache = relocator->cache;
    if (insn->flow == FLOW_RETURN) {
        borrow_rcx(cache, insn);
        CACHE_EMIT(cache, 0x58 + RF_RCX); /* pop */
    } else {
        relocate_load_destination(cache, insn);
    }
    if (insn->flow == FLOW_INDIRECT_CALL)
        emit_return_address(relocator, insn);
    emit_near_jump(cache, relocator->link ? cache->entries.lookup : cache->entries.jump);
}

static void emit_instruction(const struct relocator *relocator, const struct insn *insn)
{
    struct cache *cache = relocator->cache;
    switch (insn->flow) {
    case FLOW_NEXT:
    case FLOW_STOP:
    case FLOW_UNMOVABLE: /* callers keep these out */
        emit_plain(cache, insn);
        break;
    case FLOW_BRANCH:
        CACHE_EMIT(cache, 0x0f, 0x80 | insn->condition);
        emit_link(relocator, insn->target);
        break;
    case FLOW_SHORT_BRANCH:
        cache_emit(cache, insn->bytes, insn->length - 1U);
        CACHE_EMIT(cache, 2, 0xeb, 5); /* taken: to the far jump; else over it */
        relocate_jump(relocator, insn->target);
        break;
    case FLOW_CALL:
        emit_return_address(relocator, insn);
        relocate_jump(relocator, insn->target);
        break;
    case FLOW_JUMP:
        relocate_jump(relocator, insn->target);
        break;
    case FLOW_RETURN:
        if (!relocator->link || cache_is_for_real_threads(cache))
            emit_plain(cache, insn);
        else
            emit_indirect(relocator, insn);
        break;
    case FLOW_INDIRECT_JUMP:
    case FLOW_INDIRECT_CALL:
        if (cache_is_for_real_threads(cache))
            emit_live_indirect(relocator, insn);
        else
            emit_indirect(relocator, insn);
        break;
    }
}

static void emit_live_probe(struct cache *cache, uint32_t argument)
{
    CACHE_EMIT(cache, REX_W, 0x8d, 0x64, 0x24, (uint8_t)-RF_LIVE_RED_ZONE, 0x68); /* lea; push */
    cache_emit(cache, &argument, sizeof argument);
    CACHE_EMIT(cache, 0xe8); /* call */
    cache_emit_displacement(cache, cache->live_probe, 0);
    CACHE_EMIT(cache, REX_W, 0x8d, 0xa4, 0x24, RF_LIVE_RED_ZONE + 8, 0, 0, 0); /* lea */
}

/* Nothing is emulated on real threads, so every instruction is copied. */
static void relocate_live(const struct relocator *relocator, const struct insn *insn, uint32_t site)
{
    struct cache *cache = relocator->cache;
    cache_note_origin(cache, insn->address, RF_NO_REGISTER);
    if (site)
        emit_live_probe(cache, site);
    emit_instruction(relocator, insn);
    cache_note_origin(cache, insn_end(insn), RF_NO_REGISTER);
    if (site && insn->flow == FLOW_NEXT)
        emit_live_probe(cache, site | RF_LIVE_PASSED);
}

void relocate(const struct relocator *relocator, const struct insn *insns, size_t count,
              uint32_t site)
{
    struct cache *cache = relocator->cache;
    if (cache_is_for_real_threads(cache)) {
        relocate_live(relocator, insns, site);
        return;
    }
    if (cache->notes_arrivals)
        VEC_PUSH(&cache->arrivals, (struct rf_lookup){ insns->address, cache_here(cache) });
    uint8_t kind = site ? cache->shared->sites[site].kind : RF_SITE_PLAIN;
    if (kind >= RF_SITE_SYSCALL)
        emit_enter(cache, site, cache_here(cache) + ENTER_SIZE);
    else if (site)
        emit_countdown(cache, site, flags_are_dead(insns, count));
    /* The agent does the work of those instructions; a hooked function runs only if it declines. */
    if (kind >= RF_SITE_SYSCALL && kind < RF_SITE_MALLOC)
        return;
    cache_note_origin(cache, insns->address, RF_NO_REGISTER);
    emit_instruction(relocator, insns);
}

uint32_t relocate_step(struct cache *cache, const struct insn *insn)
{
    if (insn->flow != FLOW_NEXT)
        return 0;
    uint32_t start = cache->used[CACHE_HOT];
    cache_note_origin(cache, insn->address, RF_NO_REGISTER);
    emit_plain(cache, insn);
    emit_enter(cache, RF_ENTER_PASSED, RF_CACHE);
    return start;
}
