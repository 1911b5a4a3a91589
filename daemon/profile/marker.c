#include "daemon/profile/marker.h"

#include <math.h>

#define MAX_LOOP_STEPS 64
#define STUB_SIZE 64
#define FAVOUR 2.5
#define ROUNDS_OF_A_LOOP 8
#define BUDGET 0.008 /* of its function's time */
/* A taken jump costs about a cycle, and a count less. */
#define JUMP_NS 0.35
#define COUNT_NS 0.1

static bool can_be_in_window(const struct routine_step *step)
{
    return step->insn.flow <= FLOW_JUMP || step->insn.flow == FLOW_RETURN;
}

static size_t straight_end(const struct routine *routine, size_t leader)
{
    size_t end = leader, block_end = routine_block_end(routine, leader);
    while (end < block_end && can_be_in_window(&routine->steps.items[end]))
        end++;
    return end;
}

/* One past the last jump back to `leader`, or 0. */
static size_t loop_end(const struct routine *routine, size_t leader)
{
    const struct routine_step *steps = routine->steps.items;
    size_t end = 0, limit = MIN(leader + MAX_LOOP_STEPS, routine->steps.len);
    for (size_t i = leader; steps[leader].is_target && i < limit && can_be_in_window(&steps[i]);
         i++)
        if (insn_is_direct_branch(&steps[i].insn) &&
            steps[i].insn.target == steps[leader].insn.address)
            end = i + 1;
    return end;
}

/* Its pad would be in the way of that door's. */
static bool is_near_a_door(const struct rewritten *function, remote_addr at)
{
    VEC_EACH(door, &function->doors)
        if (door->at + DOOR_SIZE > at && door->at < at + DOOR_SIZE)
            return true;
    return false;
}

enum marker_kind marker_kind_at(const struct rewritten *function, size_t leader)
{
    const struct routine *routine = &function->routine;
    const struct routine_step *steps = routine->steps.items;
    if (doors_can_aim(&steps[routine_block_end(routine, leader) - 1]))
        return MARKER_CALL;
    size_t end = straight_end(routine, leader);
    remote_addr start = steps[leader].insn.address;
    if (end == leader || insn_end(&steps[end - 1].insn) - start < DOOR_SIZE ||
        (doors_need_pad(routine, start) && is_near_a_door(function, start)))
        return MARKER_NONE;
    return loop_end(routine, leader) ? MARKER_LOOP : MARKER_BLOCK;
}

static double cost_ns(const struct routine *routine, size_t leader, enum marker_kind kind)
{
    if (kind == MARKER_CALL)
        return JUMP_NS + COUNT_NS;
    if (kind == MARKER_LOOP)
        return 0;
    return (2 + doors_need_pad(routine, routine->steps.items[leader].insn.address)) * JUMP_NS +
           COUNT_NS;
}

struct marker_choice marker_choose(const struct rewritten *function, struct marker current,
                                   const uint64_t *counts, double native_ns, uint64_t least_count)
{
    const struct routine *routine = &function->routine;
    struct marker_choice choice = { .cheapest_ns = INFINITY };
    double most = 0;
    for (size_t i = 0; i < routine->steps.len; i++) {
        bool is_current = current.kind && current.leader == i;
        double count = (double)counts[i], favour = is_current ? FAVOUR : 1;
        enum marker_kind kind =
            count * favour >= (double)least_count && routine->steps.items[i].counter
                ? marker_kind_at(function, i)
                : MARKER_NONE;
        if (kind == MARKER_NONE)
            continue;
        struct marker marker = { kind, i, cost_ns(routine, i, kind) };
        /* A loop may be entered as often as it goes round, and moving it can change its speed. */
        double at_worst_ns = count * cost_ns(routine, i, MIN(kind, MARKER_BLOCK)) / favour;
        bool is_affordable = at_worst_ns <= BUDGET * native_ns;
        choice.is_current_too_dear |= is_current && !is_affordable;
        if (is_affordable && count * favour * favour > most) {
            most = count * favour * favour;
            choice.busiest = marker;
        }
        double likely_ns = kind == MARKER_LOOP ? at_worst_ns / ROUNDS_OF_A_LOOP : at_worst_ns;
        if (likely_ns < choice.cheapest_ns) {
            choice.cheapest_ns = likely_ns;
            choice.cheapest = marker;
        }
    }
    return choice;
}

static void emit(struct marker_code *code, struct marker marker, const struct rewritten *function)
{
    const struct routine *routine = &function->routine;
    struct cache *cache = &function->annex->cache;
    code->marker = marker;
    code->copy.places.len = code->stub = 0;
    if (marker.kind == MARKER_CALL && cache_room(cache, CACHE_HOT) > STUB_SIZE) {
        remote_addr callee =
            routine->steps.items[routine_block_end(routine, marker.leader) - 1].insn.target;
        cache->used[CACHE_HOT] += (uint32_t)(-cache_here(cache) % (STUB_SIZE / 4));
        code->stub = cache_here(cache);
        cache_note_origin(cache, callee, RF_NO_REGISTER);
        tally_emit_count(cache, routine->steps.items[marker.leader].counter, false);
        relocate_jump(&(struct relocator){ .cache = cache }, callee);
    } else if (marker.kind > MARKER_CALL) {
        struct copy_order order = { .first = marker.leader,
                                    .end = loop_end(routine, marker.leader)
                                               ?: straight_end(routine, marker.leader),
                                    .counts_only_first = true };
        routine_copy_make(&code->copy, cache, routine, &order);
    }
}

void marker_draw(uint8_t *text, struct marker_code *code, struct marker marker,
                 const struct rewritten *function)
{
    const struct routine *routine = &function->routine;
    const struct routine_step *leader = &routine->steps.items[marker.leader];
    /* The programs of a run may have learnt different entries. */
    if (!leader->counter || marker_kind_at(function, marker.leader) != marker.kind)
        marker = (struct marker){ 0 };
    if (marker.kind != code->marker.kind || marker.leader != code->marker.leader)
        emit(code, marker, function);
    if (code->stub)
        doors_aim(text, routine, routine_block_end(routine, marker.leader) - 1, code->stub);
    else if (code->copy.places.len)
        doors_draw_one(text, (struct door){ marker.leader, leader->insn.address }, routine,
                       routine_copy_place(&code->copy, marker.leader), &function->annex->mirror);
}

void marker_code_free(struct marker_code *code)
{
    routine_copy_free(&code->copy);
}
