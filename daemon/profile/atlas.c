#include "daemon/profile/atlas.h"

#include "daemon/binary/demangle.h"
#include "daemon/patch/outline.h"
#include "schedules/base/mix.h"

struct atlas_module {
    struct image *image;
    struct source_map *source;
};

struct atlas {
    struct catalog *catalog;
    VEC(struct atlas_module) modules; /* by index; zero until needed */
    VEC(struct spot *) spots;
    struct map spot_numbers; /* a site to 1 + an index */
    struct map aliases;      /* a nameless function to the symbol by which it was called */
};

struct atlas *atlas_new(struct catalog *catalog)
{
    struct atlas *atlas = must_alloc(1, sizeof *atlas);
    atlas->catalog = catalog;
    return atlas;
}

void atlas_cleanup(struct atlas **owned)
{
    struct atlas *atlas = *owned;
    if (!atlas)
        return;
    VEC_EACH(spot, &atlas->spots) {
        call_stack_free(&(*spot)->frames);
        free(*spot);
    }
    VEC_FREE(&atlas->spots);
    map_free(&atlas->spot_numbers);
    map_free(&atlas->aliases);
    VEC_EACH(module, &atlas->modules)
        source_map_free(module->source);
    VEC_FREE(&atlas->modules);
    free(atlas);
}

static struct atlas_module module_of(struct atlas *atlas, site_id site)
{
    if (!profile_is_in_module(site))
        return (struct atlas_module){ 0 };
    while (atlas->modules.len <= site_module(site))
        VEC_PUSH(&atlas->modules, (struct atlas_module){ 0 });
    struct atlas_module *known = &atlas->modules.items[site_module(site)];
    const struct module *module =
        known->image ? NULL : catalog_find(atlas->catalog, site_module(site));
    if (module)
        *known = (struct atlas_module){ module->image, source_map_new(module->image) };
    return *known;
}

struct image *atlas_image(struct atlas *atlas, site_id site)
{
    return module_of(atlas, site).image;
}

struct source_map *atlas_source(struct atlas *atlas, site_id site)
{
    return module_of(atlas, site).source;
}

uint64_t atlas_key(uint64_t key, const char *text)
{
    return mix_text(key, text) | 1;
}

static const char *name_outside_modules(site_id site)
{
    switch (site) {
    case PROFILE_KERNEL:
        return "[kernel]";
    case PROFILE_VDSO:
        return "[vdso]";
    case PROFILE_AGENT:
        return "[racefuzz]";
    case PROFILE_TRUNCATED:
        return "[truncated]";
    default:
        return "[unknown]";
    }
}

static bool decode_site(const struct image *image, site_id site, struct insn *insn)
{
    size_t len;
    const uint8_t *code = image ? outline_code_at(image, site_offset(site), &len) : NULL;
    return code && decode_outline(code, len, site_offset(site), insn);
}

/* `function` is NULL if not even its bounds are known. */
static void make_up_name(struct atlas *atlas, struct frame *frame, site_id site,
                         const struct source_function *function)
{
    struct source_map *source = atlas_source(atlas, site);
    const char *stub = source_map_stub_target(source, site_offset(site));
    uint64_t alias =
        function ? map_get(&atlas->aliases, site_make(site_module(site), function->start)) : 0;
    AUTO_FREE char *import =
        stub || alias ? demangle(stub ?: (const char *)(uintptr_t)alias) : NULL;
    AUTO_FREE char *address = function ? source_map_function_name(source, function) : NULL;
    frame->runtime |= stub != NULL;
    frame->function = stub       ? must_format("%s@plt", import)
                      : alias    ? must_format("%s [%s]", import, address)
                      : function ? TAKE_PTR(address)
                                 : must_format("[%s]", frame->module);
}

static void describe(struct atlas *atlas, struct spot *spot, site_id site)
{
    struct source_map *source = atlas_source(atlas, site);
    struct source_function function;
    bool has_bounds = source_map_function_at(source, site_offset(site), &function) &&
                      (function.symbol || !source_map_stub_target(source, site_offset(site)));
    spot->function = has_bounds ? site_make(site_module(site), function.start) : site;
    call_stack_copy(&spot->frames, source_map_frames(source, site_offset(site)));
    VEC_EACH(frame, &spot->frames)
        if (!frame->function)
            make_up_name(atlas, frame, site, has_bounds ? &function : NULL);
}

static void learn_alias(struct atlas *atlas, site_id call_end, site_id callee)
{
    if (site_module(call_end) == site_module(callee))
        return;
    struct source_map *from = atlas_source(atlas, call_end), *to = atlas_source(atlas, callee);
    struct source_function function;
    if (!from || !to || !source_map_function_at(to, site_offset(callee), &function) ||
        function.symbol)
        return;
    uint64_t *alias = map_slot(&atlas->aliases, site_make(site_module(callee), function.start));
    if (!*alias)
        *alias = (uintptr_t)source_map_import_called(from, site_offset(call_end));
}

void atlas_learn_aliases(struct atlas *atlas, const struct profile *profile)
{
    VEC_EACH(stack, &profile->stacks)
        if (stack->caller)
            learn_alias(atlas, profile->stacks.items[stack->caller - 1].site + 1, stack->site);
    VEC_EACH(call, &profile->tallies[PROFILE_CALL].list) {
        struct insn insn;
        if (decode_site(atlas_image(atlas, call->from), call->from, &insn))
            learn_alias(atlas, call->from + insn.length, call->to);
    }
}

const struct spot *atlas_spot(struct atlas *atlas, site_id site)
{
    uint64_t number = map_get(&atlas->spot_numbers, site);
    if (number)
        return atlas->spots.items[number - 1];
    struct spot *spot = *VEC_PUSH(&atlas->spots, must_alloc(1, sizeof *spot));
    *map_slot(&atlas->spot_numbers, site) = atlas->spots.len;
    struct source_map *source = atlas_source(atlas, site);
    spot->function = site;
    if (source)
        describe(atlas, spot, site);
    else
        VEC_PUSH(&spot->frames, (struct frame){ .function = must_strdup(name_outside_modules(site)),
                                                .runtime = true });
    const struct frame *own = spot_outermost(spot);
    /* Static functions in different files may share a name. */
    const call_stack *entry =
        source ? source_map_frames(source, site_offset(spot->function)) : &spot->frames;
    spot->function_key = atlas_key(atlas_key(atlas_key(0, own->module), own->function),
                                   entry->items[entry->len - 1].file);
    return spot;
}

void atlas_split(struct atlas *atlas, const struct profile_tally *block, piece_list *pieces)
{
    site_id start = block->from;
    site_id end =
        !block->count && atlas_spot(atlas, start)->function == start ? start + 1 : block->to;
    struct atlas_module module = module_of(atlas, start);
    AUTO_VEC source_rows rows = { 0 };
    pieces->len = 0;
    if (!module.image)
        return;
    source_map_rows_between(module.source, site_offset(start), site_offset(end), &rows);
    size_t next_row = 0;
    struct insn insn;
    for (site_id at = start; at < end && decode_site(module.image, at, &insn); at += insn.length) {
        bool begins_piece = !pieces->len;
        for (; next_row < rows.len && rows.items[next_row].start <= insn.address; next_row++)
            begins_piece = true;
        if (begins_piece)
            VEC_PUSH(pieces, (struct piece){ at, 0 });
        pieces->items[pieces->len - 1].instructions++;
    }
}
