#include "daemon/patch/routine_copy.h"

#include "daemon/patch/tally.h"

#define LINE_SIZE 64
#define MAX_STEP_BYTES 64
#define MAX_INDIRECT_BYTES 256
#define MAX_FILLERS (1 << 24)

struct link {
    remote_addr where;
    size_t step;
};

struct copier {
    struct relocator relocator;
    const struct routine *routine;
    const struct copy_order *order;
    VEC(struct link) links;
    remote_addr table; /* for each byte of the routine: where its step is, from here, or 0 */
    double owed;       /* fillers */
};

static void link_branch(void *context, remote_addr target)
{
    struct copier *copier = context;
    const struct copy_order *order = copier->order;
    struct cache *cache = copier->relocator.cache;
    size_t step = routine_step_at(copier->routine, target);
    if (step >= order->first && step < order->end)
        VEC_PUSH(&copier->links, (struct link){ cache_here(cache), step });
    else if (order->shortcut)
        target = order->shortcut(order->context, target) ?: target;
    cache_emit_displacement(cache, target, 0);
}

static uint32_t table_size(const struct routine *routine)
{
    return (uint32_t)(routine->end - routine->start);
}

/* If the `target` slot is in the routine, makes it that place in the copy. */
static void emit_table_lookup(struct copier *copier)
{
    struct cache *cache = copier->relocator.cache;
    uint32_t size = table_size(copier->routine);
    if (!copier->table) {
        cache->used[CACHE_COLD] = (cache->used[CACHE_COLD] + 3) & ~3U;
        copier->table = cache_next(cache, CACHE_COLD);
        cache->used[CACHE_COLD] += size * (uint32_t)sizeof(int32_t);
    }
    CACHE_EMIT(cache, 0x48, 0x8d, 0x05); /* lea start, %rax */
    cache_emit_displacement(cache, copier->routine->start, 0);
    CACHE_EMIT(cache, 0x48, 0x29, 0xc1, 0x48, 0x81, 0xf9); /* sub %rax, %rcx; cmp $size, %rcx */
    cache_emit(cache, &size, sizeof size);
    CACHE_EMIT(cache, 0x73, 25, 0x48, 0x8d, 0x05); /* jae past; lea table, %rax */
    cache_emit_displacement(cache, copier->table, 0);
    CACHE_EMIT(cache, 0x48, 0x63, 0x0c, 0x88, 0xe3,
               12);                      /* movslq (%rax,%rcx,4), %rcx; jrcxz past */
    CACHE_EMIT(cache, 0x48, 0x01, 0xc1); /* add %rax, %rcx */
    relocate_save(cache, RF_RCX, RF_SLOT_TARGET);
}

/* Counts where an indirect jump or call goes. For a jump, leaves that in the `target` slot. */
static void emit_destination(struct copier *copier, const struct routine_step *step,
                             bool is_counted)
{
    struct cache *cache = copier->relocator.cache;
    const struct insn *insn = &step->insn;
    bool jumps = insn->flow == FLOW_INDIRECT_JUMP;
    bool keeps_flags = jumps && copier->routine->jumps_with_flags;
    relocate_load_destination(cache, insn);
    cache->origins[CACHE_HOT].items[cache->origins[CACHE_HOT].len - 1].is_counted = is_counted;
    if (jumps)
        relocate_save(cache, RF_RCX, RF_SLOT_TARGET);
    relocate_save(cache, RF_RAX, RF_SLOT_SCRATCH);
    if (keeps_flags)
        tally_emit_save_flags(cache);
    if (step->pair_site)
        tally_emit_pair(cache, step->pair_site, insn->address);
    if (jumps && step->pair_site)
        relocate_restore(cache, RF_RCX, RF_SLOT_TARGET);
    if (jumps)
        emit_table_lookup(copier);
    if (keeps_flags)
        tally_emit_restore_flags(cache);
    relocate_restore(cache, RF_RAX, RF_SLOT_SCRATCH);
    relocate_restore(cache, RF_RCX, RF_SLOT_RCX);
}

static void emit_instruction(struct copier *copier, const struct routine_step *step,
                             bool is_counted)
{
    struct cache *cache = copier->relocator.cache;
    const struct insn *insn = &step->insn;
    bool may_stay_inside = insn->flow == FLOW_INDIRECT_JUMP && !insn->is_rip_relative;
    bool looks_ahead = step->pair_site || may_stay_inside;
    if (looks_ahead)
        emit_destination(copier, step, is_counted);
    if (looks_ahead && insn->flow == FLOW_INDIRECT_JUMP) {
        CACHE_EMIT(cache, 0x65, 0xff, 0x24, 0x25, RF_SLOT_TARGET, 0, 0, 0); /* jmp *%gs: */
    } else if (step->stays) {
        CACHE_EMIT(cache, 0xe9);
        cache_emit_displacement(cache, insn->address, 0);
    } else {
        uint32_t first = cache->used[CACHE_HOT];
        relocate(&copier->relocator, insn, 1, 0);
        for (size_t i = cache->origins[CACHE_HOT].len;
             i-- > 0 && cache->origins[CACHE_HOT].items[i].offset >= first;) {
            struct origin *origin = &cache->origins[CACHE_HOT].items[i];
            origin->is_counted = is_counted && origin->address == insn->address;
            /* Going back to its start would count the pair again. */
            if (looks_ahead || origin->address != insn->address)
                origin->fit = FIT_NOWHERE;
        }
    }
}

static void emit_padding(struct copier *copier, size_t index, size_t leader, size_t end)
{
    const struct padding_level *level = &copier->order->padding;
    enum placement placement = level->style.placement;
    if (placement == PLACEMENT_INTERLEAVED)
        copier->owed += level->per_instruction;
    else if (index == (placement == PLACEMENT_START ? leader : end - 1))
        copier->owed += level->per_instruction * (double)(end - leader);
    else
        return;
    uint32_t count = (uint32_t)MIN(copier->owed, MAX_FILLERS);
    copier->owed -= count;
    if (count)
        filler_emit(copier->relocator.cache, level->style.filler, count,
                    copier->routine->steps.items[index].insn.address);
}

static void emit_block(struct copier *copier, size_t leader, size_t end, address_list *places)
{
    const struct copy_order *order = copier->order;
    const struct routine_step *steps = copier->routine->steps.items;
    struct cache *cache = copier->relocator.cache;
    uint32_t counter =
        order->counts_only_first && leader > order->first ? 0 : steps[leader].counter;
    size_t counting = MIN(routine_counting_step(copier->routine, leader), end - 1);
    for (size_t i = leader; i < end; i++) {
        const struct routine_step *step = &steps[i];
        bool is_counted = counter && i == counting;
        VEC_PUSH(places, cache_here(cache));
        cache_note_origin(cache, step->insn.address, RF_NO_REGISTER);
        emit_padding(copier, i, leader, end);
        /* A thread that is put back before a call that stays never comes here again. */
        if (step->stays && (is_counted || step->pair_site))
            cache_note_origin(cache, step->insn.address, RF_NO_REGISTER)->fit = FIT_NOWHERE;
        else
            cache_note_origin(cache, step->insn.address, RF_NO_REGISTER);
        if (is_counted)
            tally_emit_count(cache, counter, step->are_flags_live);
        emit_instruction(copier, step, is_counted);
        if (step->onward_counter)
            tally_emit_count(cache, step->onward_counter,
                             i + 1 == copier->routine->steps.len || step[1].are_flags_live);
    }
}

static bool has_room(const struct cache *cache, const struct routine *routine,
                     const struct copy_order *order)
{
    size_t hot = 2 * LINE_SIZE, cold = table_size(routine) * sizeof(int32_t) + LINE_SIZE;
    for (size_t i = order->first; i < order->end; i++) {
        const struct routine_step *step = &routine->steps.items[i];
        size_t bytes = step->insn.flow == FLOW_NEXT ? MAX_STEP_BYTES : MAX_INDIRECT_BYTES;
        hot += bytes + (order->padding.per_instruction > 0 ? FILLER_MAX_BYTES : 0);
        cold += step->insn.flow == FLOW_NEXT ? 0 : bytes;
    }
    return hot < cache_room(cache, CACHE_HOT) && cold < cache_room(cache, CACHE_COLD);
}

static void fill_table(const struct copier *copier, const struct routine_copy *copy)
{
    struct cache *cache = copier->relocator.cache;
    int32_t *table = (int32_t *)(cache->code + (copier->table - cache->base));
    for (size_t i = copier->order->first; i < copier->order->end; i++)
        table[copier->routine->steps.items[i].insn.address - copier->routine->start] =
            (int32_t)(routine_copy_place(copy, i) - copier->table);
}

bool routine_copy_make(struct routine_copy *copy, struct cache *cache,
                       const struct routine *routine, const struct copy_order *order)
{
    if (!has_room(cache, routine, order))
        return false;
    struct copier copier = { { cache, link_branch, &copier, false }, routine, order, .owed = 0.5 };
    /* At the same place in a cache line, a short loop keeps its speed. */
    remote_addr start = routine->steps.items[order->first].insn.address;
    cache->used[CACHE_HOT] += (uint32_t)((start - cache_here(cache)) % LINE_SIZE);
    copy->first = order->first;
    copy->places.len = 0;
    for (size_t leader = order->first, end; leader < order->end; leader = end) {
        end = MIN(routine_block_end(routine, leader), order->end);
        emit_block(&copier, leader, end, &copy->places);
    }
    const struct insn *last = &routine->steps.items[order->end - 1].insn;
    if (last->flow < FLOW_JUMP) {
        cache_note_origin(cache, insn_end(last), RF_NO_REGISTER);
        relocate_jump(&copier.relocator, insn_end(last));
    }
    VEC_EACH(link, &copier.links)
        cache_relink(cache, link->where, routine_copy_place(copy, link->step));
    if (copier.table)
        fill_table(&copier, copy);
    VEC_FREE(&copier.links);
    return true;
}

void routine_copy_free(struct routine_copy *copy)
{
    VEC_FREE(&copy->places);
}
