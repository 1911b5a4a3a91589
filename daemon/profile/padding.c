#include "daemon/profile/padding.h"

#include <math.h>

#define LEVEL_TOLERANCE 0.04 /* a smaller change is not worth a new copy */
#define TRAPS_TO_LEARN 8

/* One padded function in one program. */
struct instance {
    struct padded *padded;
    double level; /* of its copy */
    uint8_t *padded_text, *plain_text;
    struct marker_code marker;
    bool is_shown_padded, is_stale;
};

static size_t text_size(const struct rewritten *function)
{
    return function->routine.limit - function->routine.start;
}

static void note_copy(const struct program *program, remote_addr original, struct extent copy)
{
    const struct rewritten *function = rewriter_find(program, original);
    if (!function)
        return;
    extent_list *copies = &((struct instance *)function->client)->padded->copies;
    if (copies->len && copies->items[copies->len - 1].end == copy.start)
        copies->items[copies->len - 1].end = copy.end;
    else
        VEC_PUSH(copies, copy);
}

static void note_copies(const struct program *program, const struct annex *annex)
{
    const struct cache *cache = &annex->cache;
    const struct origin *end = cache->origins[CACHE_HOT].items + cache->origins[CACHE_HOT].len;
    VEC_EACH(origin, &cache->origins[CACHE_HOT])
        note_copy(program, origin->address,
                  (struct extent){ cache->base + origin->offset,
                                   cache->base + (origin + 1 < end ? origin[1].offset
                                                                   : cache->used[CACHE_HOT]) });
    MAP_EACH(pad, &annex->mirror.origins)
        if (!rewriter_annex_at(program, pad->key))
            note_copy(program, pad->value, (struct extent){ pad->key, pad->key + DOOR_SIZE });
}

static void end_program(void *context, struct program *program)
{
    struct padding *padding = context;
    for (size_t i = 0; i < program->harvest.counters.len; i++)
        harvest_add(&padding->harvest, i, program->harvest.counters.items[i]);
    VEC_EACH(annex, &program->code->annexes)
        note_copies(program, *annex);
    VEC_EACH(function, &program->functions) {
        AUTO_FREE struct instance *instance = (*function)->client;
        free(instance->padded_text);
        free(instance->plain_text);
        marker_code_free(&instance->marker);
    }
}

struct padding *padding_new(struct padding_style style)
{
    struct padding *padding = must_alloc(1, sizeof *padding);
    *padding = (struct padding){ .rewriter = { .program_ends = end_program, .context = padding },
                                 .style = style,
                                 .is_on = true };
    return padding;
}

void padding_free(struct padding *padding)
{
    if (!padding)
        return;
    rewriter_free(&padding->rewriter);
    VEC_EACH(padded, &padding->functions) {
        VEC_FREE(&(*padded)->copies);
        free(*padded);
    }
    VEC_FREE(&padding->functions);
    harvest_free(&padding->harvest);
    free(padding);
}

struct padded *padding_add(struct padding *padding, site_id function, double level)
{
    struct padded *padded = *VEC_PUSH(&padding->functions, must_alloc(1, sizeof *padded));
    *padded = (struct padded){ .site = function, .level = level };
    return padded;
}

static struct annex *annex_of(const struct program *program, site_id site)
{
    VEC_EACH(annex, &program->code->annexes)
        if ((*annex)->loaded.module->index == site_module(site))
            return *annex;
    return NULL;
}

const struct rewritten *padding_instance(const struct padding *padding, const struct padded *padded)
{
    VEC_EACH(program, &padding->rewriter.programs) {
        const struct annex *annex = annex_of(*program, padded->site);
        const struct rewritten *function =
            annex ? rewriter_find(*program, annex->loaded.bias + site_offset(padded->site)) : NULL;
        if (function)
            return function;
    }
    return NULL;
}

void padding_read_counters(const struct padding *padding, uint32_t first, size_t count,
                           uint64_t *sums)
{
    const struct rewriter *rewriter = &padding->rewriter;
    for (size_t i = 0; i < count; i++) {
        sums[i] += harvest_count(&padding->harvest, first + i);
        VEC_EACH(program, &rewriter->programs)
            sums[i] += harvest_count(&(*program)->harvest, first + i);
    }
    for (size_t seat = 0; seat < rewriter->seats.len; seat++)
        for (size_t i = 0; rewriter->seats.items[seat] && i < count; i++)
            sums[i] += rewriter->sheets.all[seat].counters[first + i];
}

static void plan(struct padding *padding, struct rewritten *function)
{
    struct instance *instance = function->client;
    struct padded *padded = instance->padded;
    struct routine *routine = &function->routine;
    doors_plan(&function->doors, routine);
    if (padding->counts_blocks && !padded->first_counter &&
        padding->counters + routine->steps.len < TALLY_COUNTERS) {
        padded->first_counter = padding->counters + 1;
        padding->counters += (uint32_t)routine->steps.len;
    }
    for (size_t i = 0; padded->first_counter && i < routine->steps.len; i++)
        if (routine->steps.items[i].is_leader && marker_kind_at(function, i) != MARKER_NONE)
            routine->steps.items[i].counter = padded->first_counter + (uint32_t)i;
    instance->level = -1;
}

static void instantiate(struct padding *padding, struct program *program, struct padded *padded)
{
    struct annex *annex = padded->is_refused ? NULL : annex_of(program, padded->site);
    remote_addr start = annex ? annex->loaded.bias + site_offset(padded->site) : 0;
    struct extent bounds;
    if (!annex || rewriter_find(program, start))
        return;
    struct rewritten *function = rewriter_bounds(&padding->rewriter, &annex->loaded, start, &bounds)
                                     ? rewriter_add(program, annex, bounds)
                                     : NULL;
    padded->is_refused = !function;
    if (!function)
        return;
    padded->size = bounds.end - bounds.start;
    struct instance *instance = function->client = must_alloc(1, sizeof *instance);
    *instance = (struct instance){ .padded = padded,
                                   .padded_text = must_alloc(text_size(function), 1),
                                   .plain_text = must_alloc(text_size(function), 1) };
    plan(padding, function);
}

/* When the cache is full, the last copy serves on. */
static void renew_copy(const struct padding *padding, struct rewritten *function)
{
    struct instance *instance = function->client;
    double level = instance->padded->level;
    struct copy_order order = { .end = function->routine.steps.len,
                                .padding = { padding->style, level } };
    if (fabs(level - instance->level) > LEVEL_TOLERANCE * level &&
        routine_copy_make(&function->copy, &function->annex->cache, &function->routine, &order))
        instance->level = level;
}

static bool is_usable(const struct rewritten *function)
{
    const struct instance *instance = function->client;
    return instance->level >= 0 && !instance->padded->is_refused;
}

static void draw(const struct program *program, struct rewritten *function)
{
    struct instance *instance = function->client;
    const struct routine *routine = &function->routine;
    instance->is_stale = true;
    memcpy(instance->plain_text, routine->bytes, text_size(function));
    if (!is_usable(function))
        return;
    marker_draw(instance->plain_text, &instance->marker, instance->padded->marker, function);
    doors_draw(instance->padded_text, &function->doors, routine, &function->copy,
               &function->annex->mirror);
    for (size_t i = 0; i < routine->steps.len; i++) {
        const struct routine_step *step = &routine->steps.items[i];
        const struct rewritten *callee =
            step->stays && doors_can_aim(step) ? rewriter_find(program, step->insn.target) : NULL;
        if (callee && callee->routine.start == step->insn.target && is_usable(callee) &&
            callee->annex == function->annex &&
            !((const struct instance *)callee->client)->padded->may_rest)
            doors_aim(instance->padded_text, routine, i, routine_copy_place(&callee->copy, 0));
    }
}

static void show(struct program *program, struct rewritten *function, bool is_on)
{
    struct instance *instance = function->client;
    bool is_padded = is_on && is_usable(function) && !instance->padded->is_resting;
    if (is_padded == instance->is_shown_padded && !instance->is_stale)
        return;
    memcpy(function->text, is_padded ? instance->padded_text : instance->plain_text,
           text_size(function));
    function->active = is_padded ? &function->copy : &instance->marker.copy;
    instance->is_shown_padded = is_padded;
    instance->is_stale = false;
    rewriter_touch(program, function);
}

/* Only those from the `first` module on, which no thread can be running yet. */
static void refresh_program(struct padding *padding, struct program *program, size_t first)
{
    for (size_t i = first; i < program->code->annexes.len; i++) {
        const struct annex *annex = program->code->annexes.items[i];
        VEC_EACH(padded, &padding->functions)
            if (site_module((*padded)->site) == annex->loaded.module->index)
                instantiate(padding, program, *padded);
        VEC_EACH(function, &program->functions)
            if ((*function)->annex == annex)
                renew_copy(padding, *function);
        VEC_EACH(function, &program->functions)
            if ((*function)->annex == annex)
                draw(program, *function);
    }
}

void padding_refresh(struct padding *padding)
{
    VEC_EACH(program, &padding->rewriter.programs)
        refresh_program(padding, *program, 0);
}

static void show_program(struct padding *padding, struct program *program, bool are_all_stopped)
{
    VEC_EACH(function, &program->functions)
        show(program, *function, padding->is_on);
    rewriter_publish(&padding->rewriter, program, are_all_stopped);
}

void padding_show(struct padding *padding, bool is_on, bool are_all_stopped)
{
    padding->is_on = is_on;
    VEC_EACH(program, &padding->rewriter.programs)
        show_program(padding, *program, are_all_stopped);
}

/* Threads keep trapping at `address`, so it needs a door. */
static void learn_entry(struct padding *padding, struct program *program, remote_addr address)
{
    struct rewritten *function = rewriter_find(program, address);
    struct instance *instance = function->client;
    struct routine *routine = &function->routine;
    bool was_known = routine->steps.items[routine_step_at(routine, address)].is_entry;
    instance->padded->is_refused |= was_known;
    *map_slot(&program->traps, address) = 0;
    instance->padded->marker = (struct marker){ 0 };
    rewriter_erase(program, function);
    rewriter_publish(&padding->rewriter, program, program->threads == 1);
    routine_add_entry(routine, address);
    plan(padding, function);
    renew_copy(padding, function);
    draw(program, function);
    show_program(padding, program, program->threads == 1);
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    struct padding *padding = context;
    struct program *program = notice->kind == NOTICE_MODULES || notice->kind == NOTICE_TRAP
                                  ? rewriter_program_of(&padding->rewriter, notice->task)
                                  : NULL;
    size_t annexes = program ? program->code->annexes.len : 0;
    remote_addr trapped_at = notice->kind == NOTICE_TRAP ? notice->regs->rip : 0;
    if (!rewriter_notify(&padding->rewriter, notice, err))
        return false;
    if (program && notice->kind == NOTICE_MODULES && annexes < program->code->annexes.len) {
        refresh_program(padding, program, annexes);
        show_program(padding, program, program->threads == 1);
    }
    if (program && trapped_at && notice->is_taken &&
        (int64_t)map_get(&program->traps, trapped_at) >= TRAPS_TO_LEARN) {
        learn_entry(padding, program, trapped_at);
        notice->regs->rip = trapped_at;
    }
    return true;
}

struct observer padding_observer(struct padding *padding)
{
    return (struct observer){ notify, padding };
}
