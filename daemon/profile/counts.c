#include "daemon/profile/counts.h"

#include "daemon/patch/outline.h"
#include "daemon/profile/count_sums.h"

#define MAX_CALLEE_DEPTH 2
#define LINE_SIZE 64

/* A call or a jump that could go straight to a function's copy once there is one. */
struct waiting_call {
    struct rewritten *caller;
    size_t step;       /* of a call that stays in place */
    remote_addr where; /* or else: the displacement in the caller's copy */
    uint32_t next;     /* 1 + the index of another call to the same place, or 0 */
};

struct stub {
    remote_addr address, slot;
};

struct counted_program {
    struct program *program;
    struct count_plan plan;
    size_t annexes_armed;
    struct map armed; /* the start of each function that is still a trap: its end */
    VEC(struct waiting_call) calls;
    struct map calls_to;
    VEC(struct stub) stubs;
};

struct counting {
    struct rewriter rewriter;
    struct profile *profile;
    struct counts_summary *summary;
};

static bool decode_past_endbr(const struct loaded *loaded, remote_addr address, struct insn *insn)
{
    static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
    size_t len = 0;
    const uint8_t *code = outline_code_at(loaded->module->image, address - loaded->bias, &len);
    size_t skip =
        len > sizeof endbr64 && !memcmp(code, endbr64, sizeof endbr64) ? sizeof endbr64 : 0;
    /* Only `jmp *` and `push`, with or without a bnd prefix, are of interest. */
    return len > 0 && (code[skip] == 0xff || code[skip] == 0xf2) &&
           decode(code + skip, len - skip, address + skip, insn) && insn->is_rip_relative;
}

/* A procedure linkage table has one entry in the unwind tables for all its stubs. */
static bool is_linkage_table(const struct loaded *loaded, struct extent bounds)
{
    struct insn insn;
    if (!decode_past_endbr(loaded, bounds.start, &insn) ||
        (insn.flow == FLOW_NEXT && !decode_past_endbr(loaded, insn_end(&insn), &insn)))
        return false;
    return insn.flow == FLOW_INDIRECT_JUMP && insn_end(&insn) < bounds.end;
}

static remote_addr past_padding(const struct loaded *loaded, remote_addr at)
{
    size_t len = 0;
    const uint8_t *code = outline_code_at(loaded->module->image, at - loaded->bias, &len);
    struct insn insn;
    size_t done = 0;
    while (done < len && decode_outline(code + done, len - done, at + done, &insn) &&
           insn.is_padding)
        done += insn.length;
    return at + done;
}

static void arm(struct counting *counting, struct counted_program *counted,
                const struct loaded *loaded)
{
    struct live_code *code = counted->program->code;
    struct extent bounds;
    for (remote_addr at = loaded->start, done = at; at < loaded->end;) {
        if (!rewriter_bounds(&counting->rewriter, loaded, at, &bounds)) {
            at++;
            continue;
        }
        if (bounds.start >= done && !is_linkage_table(loaded, bounds) &&
            !routine_is_sigreturn(loaded, bounds.start)) {
            *map_slot(&counted->armed, bounds.start) = bounds.end;
            code_pages_write(patcher_pages(code->patcher), loaded, bounds.start,
                             &(uint8_t){ RF_TRAP_BYTE }, 1);
        }
        done = bounds.end;
        at = past_padding(loaded, done);
    }
}

static void on_modules(struct counting *counting, struct program *program)
{
    if (!program->client) {
        program->client = must_alloc(1, sizeof(struct counted_program));
        ((struct counted_program *)program->client)->program = program;
    }
    struct counted_program *counted = program->client;
    while (counted->annexes_armed < program->code->annexes.len)
        arm(counting, counted, &program->code->annexes.items[counted->annexes_armed++]->loaded);
}

/* NULL if it is not armed, or cannot be moved. */
static struct rewritten *disarm(struct counting *counting, struct counted_program *counted,
                                struct annex *annex, remote_addr start)
{
    struct extent bounds = { start, map_get(&counted->armed, start) };
    if (!bounds.end)
        return NULL;
    *map_slot(&counted->armed, start) = 0;
    struct rewritten *function = rewriter_add(counted->program, annex, bounds);
    if (function) {
        function->shown[0] = RF_TRAP_BYTE;
    } else {
        code_pages_restore(patcher_pages(counted->program->code->patcher), &annex->loaded, start,
                           1);
        counting->summary->functions_skipped++;
    }
    return function;
}

/* A function that is jumped into, like the cold part of this one, would not trap. */
static void gather(struct counting *counting, struct counted_program *counted,
                   const struct rewritten *function, rewritten_list *group)
{
    const struct routine *routine = &function->routine;
    struct annex *annex = function->annex;
    AUTO_VEC address_list targets = { 0 };
    VEC_EACH(step, &routine->steps)
        if (insn_is_direct_branch(&step->insn) && !routine_covers(routine, step->insn.target))
            VEC_PUSH(&targets, step->insn.target);
    size_t certain = targets.len;
    routine_guess_tables(routine, &annex->loaded, &targets);
    for (size_t i = 0; i < targets.len; i++) {
        remote_addr target = targets.items[i];
        struct extent bounds;
        const struct rewritten *known = rewriter_find(counted->program, target);
        if (routine_covers(routine, target) || !target || (known && known->active) ||
            map_get(&counted->armed, target) ||
            !rewriter_bounds(&counting->rewriter, &annex->loaded, target, &bounds))
            continue;
        struct rewritten *other =
            bounds.start == target ? NULL : disarm(counting, counted, annex, bounds.start);
        if (other)
            VEC_PUSH(group, other);
        other = rewriter_find(counted->program, target);
        if (other && !other->active && i < certain)
            routine_add_entry(&other->routine, target);
    }
}

static remote_addr place_of(const struct program *program, remote_addr target)
{
    const struct rewritten *function = rewriter_find(program, target);
    return function && function->active
               ? routine_copy_place(&function->copy, routine_step_at(&function->routine, target))
               : 0;
}

static void wait_for(struct counted_program *counted, remote_addr target, struct waiting_call call)
{
    uint64_t *first = map_slot(&counted->calls_to, target);
    call.next = (uint32_t)*first;
    VEC_PUSH(&counted->calls, call);
    *first = counted->calls.len;
}

struct copying {
    struct counted_program *counted;
    struct rewritten *function;
};

static remote_addr shortcut_to(void *context, remote_addr target)
{
    const struct copying *copying = context;
    remote_addr where = cache_here(&copying->function->annex->cache);
    /* Other threads see a store within one cache line whole. */
    if (map_get(&copying->counted->armed, target) &&
        where % LINE_SIZE <= LINE_SIZE - sizeof(int32_t))
        wait_for(copying->counted, target,
                 (struct waiting_call){ copying->function, .where = where });
    return place_of(copying->counted->program, target);
}

static const struct routine *callee_at(void *context, remote_addr target)
{
    const struct copying *copying = context;
    const struct rewritten *callee = rewriter_find(copying->counted->program, target);
    return callee && callee->active && callee->routine.start == target &&
                   callee->annex == copying->function->annex
               ? &callee->routine
               : NULL;
}

static void note_stub(struct counted_program *counted, const struct loaded *loaded,
                      remote_addr address)
{
    struct insn insn;
    if (map_get(&counted->plan.stub_targets, address) || map_get(&counted->armed, address) ||
        rewriter_find(counted->program, address) || !decode_past_endbr(loaded, address, &insn) ||
        insn.flow != FLOW_INDIRECT_JUMP)
        return;
    *map_slot(&counted->plan.stub_targets, address) = address;
    VEC_PUSH(&counted->stubs, (struct stub){ address, insn.target });
}

static void link_calls(struct counted_program *counted, struct rewritten *function)
{
    struct program *program = counted->program;
    const struct routine *routine = &function->routine;
    for (size_t i = 0; i < routine->steps.len; i++) {
        const struct routine_step *step = &routine->steps.items[i];
        remote_addr target = step->insn.target;
        if (!insn_is_direct_branch(&step->insn) || !target)
            continue;
        note_stub(counted, &function->annex->loaded, target);
        if (!step->stays || !doors_can_aim(step))
            continue;
        const struct rewritten *callee = rewriter_find(program, target);
        if (callee && callee->active && callee->routine.start == target)
            doors_aim(function->text, routine, i, place_of(program, target));
        else
            wait_for(counted, target, (struct waiting_call){ function, .step = i });
    }
    for (uint64_t i = map_get(&counted->calls_to, routine->start); i;
         i = counted->calls.items[i - 1].next) {
        const struct waiting_call *call = &counted->calls.items[i - 1];
        if (call->where)
            continue;
        doors_aim(call->caller->text, &call->caller->routine, call->step,
                  routine_copy_place(&function->copy, 0));
        rewriter_touch(program, call->caller);
    }
}

/* Only once its doors are in place, since its calls return through them. */
static void link_jumps(const struct counted_program *counted, const struct rewritten *function)
{
    for (uint64_t i = map_get(&counted->calls_to, function->routine.start); function->active && i;
         i = counted->calls.items[i - 1].next) {
        const struct waiting_call *jump = &counted->calls.items[i - 1];
        if (jump->where && jump->caller->annex == function->annex)
            cache_relink(&function->annex->cache, jump->where,
                         routine_copy_place(&function->copy, 0));
    }
}

static void relocate_function(struct counting *counting, struct counted_program *counted,
                              struct rewritten *function)
{
    struct program *program = counted->program;
    struct routine *routine = &function->routine;
    struct copy_order order = { .end = routine->steps.len,
                                .shortcut = shortcut_to,
                                .callee = callee_at,
                                .context = &(struct copying){ counted, function } };
    doors_plan(&function->doors, routine);
    VEC_EACH(step, &routine->steps)
        step->is_shortcut = insn_is_direct_branch(&step->insn) && !step->stays &&
                            place_of(program, step->insn.target);
    if (count_sums_assign(&counted->plan, routine) &&
        routine_copy_make(&function->copy, &function->annex->cache, routine, &order)) {
        rewriter_draw(program, function);
        link_calls(counted, function);
        counting->summary->functions++;
    } else {
        rewriter_erase(program, function);
        counting->summary->functions_skipped++;
    }
}

static bool holds_c_library(const struct annex *annex)
{
    const struct image *image = annex->loaded.module->image;
    return image_is_runtime(image) || image_is_static_program(image);
}

/* Relocates a function with what it jumps into, and appends them to `done`. Small callees come
 * first, so that they can be copied into it. */
// NOLINTNEXTLINE(misc-no-recursion)
static void relocate_group(struct counting *counting, struct counted_program *counted,
                           struct annex *annex, remote_addr start, int depth, rewritten_list *done)
{
    AUTO_VEC rewritten_list group = { 0 };
    struct rewritten *first = disarm(counting, counted, annex, start);
    if (!first)
        return;
    VEC_PUSH(&group, first);
    for (size_t i = 0; i < group.len; i++)
        gather(counting, counted, group.items[i], &group);
    for (size_t i = 0; depth > 0 && i < first->routine.steps.len; i++) {
        const struct insn *insn = &first->routine.steps.items[i].insn;
        remote_addr end = insn->flow == FLOW_CALL ? map_get(&counted->armed, insn->target) : 0;
        if (end && end - insn->target <= ROUTINE_COPY_SMALL_BYTES &&
            rewriter_annex_at(counted->program, insn->target) == annex)
            relocate_group(counting, counted, annex, insn->target, depth - 1, done);
    }
    VEC_EACH(function, &group) {
        relocate_function(counting, counted, *function);
        VEC_PUSH(done, *function);
    }
}

/* It is enough to look when a function of the C library traps, since _exit() is the last. */
static void look_at_stubs(struct counted_program *counted, const struct task *task)
{
    uint8_t page[RF_PAGE];
    remote_addr page_at = 0;
    for (size_t i = counted->stubs.len; i-- > 0;) {
        struct stub stub = counted->stubs.items[i];
        remote_addr target = 0, offset = stub.slot % RF_PAGE;
        if (page_at != stub.slot - offset &&
            tracee_read(&task->tracee, stub.slot - offset, page, RF_PAGE))
            page_at = stub.slot - offset;
        if (page_at == stub.slot - offset && offset <= RF_PAGE - sizeof target)
            memcpy(&target, page + offset, sizeof target);
        const struct annex *annex = rewriter_annex_at(counted->program, stub.address);
        bool is_bound =
            rewriter_find(counted->program, target) ||
            (target && map_get(&counted->armed, target)) ||
            (target > annex->loaded.end && !rewriter_annex_at(counted->program, target));
        if (is_bound) {
            *map_slot(&counted->plan.stub_targets, stub.address) = target;
            VEC_REMOVE(&counted->stubs, i);
        }
    }
}

static void on_trap(struct counting *counting, struct program *program, struct notice *notice)
{
    struct counted_program *counted = program->client;
    remote_addr at = notice->regs->rip;
    struct annex *annex = rewriter_annex_at(program, at);
    if (!annex || !map_get(&counted->armed, at) ||
        !process_has_module(notice->process, &annex->loaded))
        return;
    AUTO_VEC rewritten_list done = { 0 };
    /* In the C library, _exit() must be left to trap. */
    relocate_group(counting, counted, annex, at, holds_c_library(annex) ? 0 : MAX_CALLEE_DEPTH,
                   &done);
    rewriter_publish(&counting->rewriter, program, program->threads == 1);
    VEC_EACH(function, &done)
        link_jumps(counted, *function);
    if (holds_c_library(annex))
        look_at_stubs(counted, notice->task);
    notice->is_taken = true;
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    struct counting *counting = context;
    if (!rewriter_notify(&counting->rewriter, notice, err))
        return false;
    struct program *program =
        notice->task ? rewriter_program_of(&counting->rewriter, notice->task) : NULL;
    if (program && notice->kind == NOTICE_MODULES)
        on_modules(counting, program);
    if (program && notice->kind == NOTICE_TRAP && !notice->is_taken)
        on_trap(counting, program, notice);
    return true;
}

static void report(void *context, struct program *program)
{
    struct counting *counting = context;
    struct counted_program *counted = program->client;
    if (!counted)
        return;
    count_sums_report(&counted->plan, &counting->rewriter, program, counting->profile);
    counting->summary->transfers_lost += program->harvest.lost;
    MAP_EACH(unused, &counted->armed) {
        const struct loaded *loaded = &rewriter_annex_at(program, unused->key)->loaded;
        if (unused->value && !image_is_runtime(loaded->module->image))
            profile_add_count(counting->profile, PROFILE_BLOCK,
                              (struct profile_tally){ loaded_site(loaded, unused->key),
                                                      loaded_site(loaded, unused->value), 0 });
    }
    VEC_FREE(&counted->plan.pair_sites);
    map_free(&counted->plan.stub_targets);
    map_free(&counted->armed);
    map_free(&counted->calls_to);
    VEC_FREE(&counted->calls);
    VEC_FREE(&counted->stubs);
    free(counted);
}

bool counts_run(struct runner_order order, struct profile *profile, struct runner_outcome *outcome,
                struct counts_summary *summary, struct error *err)
{
    struct counting counting = { { .program_ends = report, .context = &counting },
                                 profile,
                                 summary };
    *summary = (struct counts_summary){ 0 };
    order.observers[RUNNER_MAX_OBSERVERS - 1] = (struct observer){ notify, &counting };
    bool ok = runner_run(&order, outcome, err);
    rewriter_free(&counting.rewriter);
    summary->modules_skipped = counting.rewriter.modules_left_out;
    return ok;
}
