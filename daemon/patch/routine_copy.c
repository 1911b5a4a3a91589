#include "daemon/patch/routine_copy.h"

#include "daemon/patch/tally.h"

#define LINE_SIZE 64
#define MAX_STEP_BYTES 64
#define MAX_INDIRECT_BYTES 256
#define MAX_FILLERS (1 << 24)
#define MAX_INLINED_STEPS 48
#define RET 0xc3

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
    /* In the copy of a callee inside its caller's: where it returns to, and the step in hand. */
    remote_addr return_address;
    const struct routine_step *step;
};

static void link_branch(void *context, remote_addr target)
{
    struct copier *copier = context;
    const struct copy_order *order = copier->order;
    struct cache *cache = copier->relocator.cache;
    size_t step = routine_step_at(copier->routine, target);
    if (step >= order->first && step < order->end)
        VEC_PUSH(&copier->links, (struct link){ cache_here(cache), step });
    else if (order->shortcut && (!copier->return_address || copier->step->is_shortcut))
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

/* Flags that come from adding up a jump's target mean nothing there. */
static bool must_keep_flags(const struct routine *routine, const struct routine_step *jump)
{
    const struct insn *insn = &jump->insn;
    uint8_t modrm = insn->bytes[insn->modrm_offset];
    if (!routine->jumps_with_flags || jump->is_leader || modrm >> 6 != 3)
        return routine->jumps_with_flags;
    const struct insn *sum = &jump[-1].insn;
    return sum->length != 3 || sum->bytes[1] != 0x01 ||
           !(sum->written_registers >> ((modrm & 7) | (insn->rex & 1) << 3) & 1);
}

/* Counts where an indirect jump or call goes. For a jump, leaves that in the `target` slot. */
static void emit_destination(struct copier *copier, const struct routine_step *step,
                             bool is_counted)
{
    struct cache *cache = copier->relocator.cache;
    const struct insn *insn = &step->insn;
    bool jumps = insn->flow == FLOW_INDIRECT_JUMP;
    bool keeps_flags = jumps && must_keep_flags(copier->routine, step);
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

static const struct routine *callee_of(const struct copy_order *order,
                                       const struct routine *routine,
                                       const struct routine_step *step)
{
    bool may_return = step + 1 < routine->steps.items + routine->steps.len;
    return order->callee && step->insn.flow == FLOW_CALL && may_return && !step[1].are_flags_live
               ? order->callee(order->context, step->insn.target)
               : NULL;
}

/* What is left of a budget of steps once the routine and its callees are copied, or less than 0.
 * Each way out must be a plain return or look rare, since any other return is mispredicted. */
// NOLINTNEXTLINE(misc-no-recursion)
static int spend(const struct copy_order *order, const struct routine *routine, int budget)
{
    if (!routine || routine->steps.items[routine->steps.len - 1].insn.flow < FLOW_JUMP)
        return -1;
    budget -= (int)MIN(routine->steps.len, MAX_INLINED_STEPS + 1);
    for (size_t i = 0; budget >= 0 && i < routine->steps.len; i++) {
        const struct routine_step *step = &routine->steps.items[i];
        const struct insn *insn = &step->insn;
        if (insn->flow == FLOW_CALL && i + 1 < routine->steps.len)
            budget = spend(order, callee_of(order, routine, step), budget);
        else if (insn->flow == FLOW_INDIRECT_JUMP || insn->flow == FLOW_INDIRECT_CALL ||
                 (insn->flow == FLOW_JUMP && !routine_covers(routine, insn->target)) ||
                 (insn->flow == FLOW_RETURN &&
                  (insn->length > 2 || insn->bytes[insn->length - 1] != RET)) ||
                 (insn->is_site && insn->site.kind == RF_SITE_SYSCALL))
            return -1;
    }
    return budget;
}

static const struct routine *inlined_at(const struct copy_order *order,
                                        const struct routine *routine,
                                        const struct routine_step *step)
{
    const struct routine *callee = callee_of(order, routine, step);
    return spend(order, callee, MAX_INLINED_STEPS) >= 0 ? callee : NULL;
}

/* Goes on after the call, unless the callee has changed its return address. */
static void emit_inlined_return(struct copier *copier, const struct routine_step *step,
                                bool is_counted)
{
    struct cache *cache = copier->relocator.cache;
    const struct routine *routine = copier->routine;
    cache_note_origin(cache, step->insn.address, RF_NO_REGISTER)->is_counted = is_counted;
    for (size_t at = 0; at < sizeof(remote_addr); at += sizeof(uint32_t)) {
        uint32_t half = (uint32_t)(copier->return_address >> 8 * at);
        CACHE_EMIT(cache, 0x81, 0x7c, 0x24, (uint8_t)at); /* cmpl $half, at(%rsp) */
        cache_emit(cache, &half, sizeof half);
        CACHE_EMIT(cache, 0x0f, 0x85); /* jne */
        cache_emit_displacement(cache, cache_next(cache, CACHE_COLD), 0);
    }
    cache->area = CACHE_COLD;
    cache_note_origin(cache, step->insn.address, RF_NO_REGISTER)->is_counted = is_counted;
    CACHE_EMIT(cache, RET);
    cache->area = CACHE_HOT;
    CACHE_EMIT(cache, 0x48, 0x8d, 0x64, 0x24, 8); /* lea 8(%rsp), %rsp */
    if (step + 1 == routine->steps.items + routine->steps.len)
        return;
    CACHE_EMIT(cache, 0xe9);
    VEC_PUSH(&copier->links, (struct link){ cache_here(cache), routine->steps.len });
    cache_emit_displacement(cache, cache_here(cache), 0);
}

static void emit_steps(struct copier *copier, struct routine_copy *copy);

/* The stack is as the call would have left it, so a thread can go on in the original at any step.
 */
// NOLINTNEXTLINE(misc-no-recursion)
static void emit_inlined_call(const struct copier *caller, const struct routine_step *step,
                              const struct routine *callee, bool is_counted)
{
    struct cache *cache = caller->relocator.cache;
    struct copy_order order = *caller->order;
    order.first = 0;
    order.end = callee->steps.len;
    struct copier copier = { { cache, link_branch, &copier, false },
                             callee,
                             &order,
                             .return_address = insn_end(&step->insn) };
    AUTO(routine_copy_free) struct routine_copy copy = { 0 };
    if (!step->stays)
        cache_note_origin(cache, step->insn.address, RF_NO_REGISTER)->is_counted = is_counted;
    relocate_push(cache, copier.return_address);
    emit_steps(&copier, &copy);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void emit_instruction(struct copier *copier, const struct routine_step *step,
                             bool is_counted)
{
    struct cache *cache = copier->relocator.cache;
    const struct insn *insn = &step->insn;
    bool may_stay_inside = insn->flow == FLOW_INDIRECT_JUMP && !insn->is_rip_relative;
    bool looks_ahead = step->pair_site || may_stay_inside;
    if (looks_ahead)
        emit_destination(copier, step, is_counted);
    const struct routine *callee = inlined_at(copier->order, copier->routine, step);
    copier->step = step;
    if (callee) {
        emit_inlined_call(copier, step, callee, is_counted);
    } else if (copier->return_address && insn->flow == FLOW_RETURN) {
        emit_inlined_return(copier, step, is_counted);
    } else if (looks_ahead && insn->flow == FLOW_INDIRECT_JUMP) {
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

// NOLINTNEXTLINE(misc-no-recursion)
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
        bytes += inlined_at(order, routine, step) ? MAX_INLINED_STEPS * MAX_INDIRECT_BYTES : 0;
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

// NOLINTNEXTLINE(misc-no-recursion)
static void emit_steps(struct copier *copier, struct routine_copy *copy)
{
    const struct routine *routine = copier->routine;
    const struct copy_order *order = copier->order;
    struct cache *cache = copier->relocator.cache;
    copy->first = order->first;
    copy->places.len = 0;
    for (size_t leader = order->first, end; leader < order->end; leader = end) {
        end = MIN(routine_block_end(routine, leader), order->end);
        emit_block(copier, leader, end, &copy->places);
    }
    const struct insn *last = &routine->steps.items[order->end - 1].insn;
    if (last->flow < FLOW_JUMP) {
        cache_note_origin(cache, insn_end(last), RF_NO_REGISTER);
        relocate_jump(&copier->relocator, insn_end(last));
    }
    VEC_EACH(link, &copier->links)
        cache_relink(cache, link->where, routine_copy_place(copy, link->step) ?: cache_here(cache));
    if (copier->table)
        fill_table(copier, copy);
    VEC_FREE(&copier->links);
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
    emit_steps(&copier, copy);
    return true;
}

void routine_copy_free(struct routine_copy *copy)
{
    VEC_FREE(&copy->places);
}
