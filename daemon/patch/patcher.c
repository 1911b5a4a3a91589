#include "daemon/patch/patcher.h"

#include "daemon/patch/relocate.h"
#include "daemon/patch/window.h"
#include "schedules/base/mix.h"

#define VENEER_SIZE 16

struct patch {
    uint32_t site;
    bool wanted, pinned, needs_step, has_window;
    struct window window; /* in the file's addresses */
};

/* One stretch of original code that is replaced, in the target's addresses. */
struct stretch {
    remote_addr start, end;
    bool jumps;
};

struct module_patches {
    VEC(struct patch) patches; /* by address */
    VEC(struct stretch) applied;
    struct windows windows;
    bool changed;
};

/* A relocated stretch. Its instructions' copies are `count` entries of `copies` from `first`. */
struct stub {
    uint32_t first, count;
};

struct patcher {
    struct space *space;
    struct code_pages pages;
    VEC(struct module_patches) modules; /* by the module's index */
    VEC(struct stub) stubs;
    VEC(struct rf_lookup) copies;
    struct map stub_for; /* a hash of the stretch and its sites: 1 + index */
    struct map tripwires;
};

struct patcher *patcher_new(struct space *space)
{
    struct patcher *patcher = must_alloc(1, sizeof *patcher);
    patcher->space = space;
    return patcher;
}

void patcher_free(struct patcher *patcher)
{
    if (!patcher)
        return;
    VEC_EACH(module, &patcher->modules) {
        VEC_FREE(&module->patches);
        VEC_FREE(&module->applied);
        windows_free(&module->windows);
    }
    VEC_FREE(&patcher->modules);
    VEC_FREE(&patcher->stubs);
    VEC_FREE(&patcher->copies);
    map_free(&patcher->stub_for);
    map_free(&patcher->tripwires);
    code_pages_free(&patcher->pages);
    free(patcher);
}

struct code_pages *patcher_pages(struct patcher *patcher)
{
    return &patcher->pages;
}

static struct module_patches *patches_of(struct patcher *patcher, uint32_t module)
{
    while (patcher->modules.len <= module)
        VEC_PUSH(&patcher->modules, (struct module_patches){ 0 });
    return &patcher->modules.items[module];
}

/* The index of the first patch at or after `offset`. */
static size_t patch_position(const struct module_patches *module, uint64_t offset)
{
    size_t low = 0, high = module->patches.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (module->patches.items[middle].window.site < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct patch *find_patch(const struct patcher *patcher, site_id site)
{
    if (site_module(site) >= patcher->modules.len)
        return NULL;
    const struct module_patches *module = &patcher->modules.items[site_module(site)];
    size_t at = patch_position(module, site_offset(site));
    bool found =
        at < module->patches.len && module->patches.items[at].window.site == site_offset(site);
    return found ? &module->patches.items[at] : NULL;
}

static struct patch *find_or_add(struct patcher *patcher, site_id site)
{
    struct module_patches *module = patches_of(patcher, site_module(site));
    struct patch *patch = find_patch(patcher, site);
    if (!patch) {
        size_t at = patch_position(module, site_offset(site));
        VEC_RESERVE(&module->patches, module->patches.len + 1);
        patch = &module->patches.items[at];
        memmove(patch + 1, patch, (module->patches.len++ - at) * sizeof *patch);
        *patch = (struct patch){ .site = space_site_index(patcher->space, site),
                                 .window.site = site_offset(site) };
    }
    return patch;
}

uint32_t patcher_want(struct patcher *patcher, site_id site, bool is_stepped, bool *was_wanted)
{
    struct patch *patch = find_or_add(patcher, site);
    *was_wanted = patch->wanted;
    patches_of(patcher, site_module(site))->changed |=
        !patch->wanted || (is_stepped && !patch->needs_step);
    patch->wanted = true;
    patch->needs_step |= is_stepped;
    return patch->site;
}

void patcher_pin(struct patcher *patcher, site_id site)
{
    bool was_wanted;
    patcher_want(patcher, site, false, &was_wanted);
    find_or_add(patcher, site)->pinned = true;
}

void patcher_drop(struct patcher *patcher, site_id site)
{
    struct patch *patch = find_patch(patcher, site);
    if (patch && patch->wanted && !patch->pinned) {
        patch->wanted = false;
        patches_of(patcher, site_module(site))->changed = true;
    }
}

bool patcher_traps_at(const struct patcher *patcher, site_id site)
{
    const struct patch *patch = find_patch(patcher, site);
    return patch && patch->has_window && !patch->window.jumps;
}

/* The index of the site to probe at this instruction, or 0. */
static uint32_t site_to_probe(struct patcher *patcher, const struct loaded *loaded,
                              const struct insn *insn)
{
    const struct patch *patch = find_patch(patcher, loaded_site(loaded, insn->address));
    bool is_wanted =
        (patch && patch->wanted) || (insn->is_site && insn->site.kind >= RF_SITE_SYSCALL);
    return is_wanted ? space_describe_site(patcher->space, loaded, insn) : 0;
}

static struct stub relocate_stretch(struct patcher *patcher, const struct loaded *loaded,
                                    struct stretch stretch)
{
    struct cache *cache = &patcher->space->cache;
    struct relocator relocator = { .cache = cache };
    struct stub stub = { .first = (uint32_t)patcher->copies.len };
    AUTO_VEC VEC(struct insn) insns = { 0 };
    struct insn insn;
    for (remote_addr at = stretch.start; at < stretch.end && loaded_decode(loaded, at, &insn);
         at = insn_end(&insn))
        VEC_PUSH(&insns, insn);
    for (; stub.count < insns.len; stub.count++) {
        const struct insn *next = &insns.items[stub.count];
        VEC_PUSH(&patcher->copies,
                 (struct rf_lookup){ next->address | RF_LOOKUP_PATCHED, cache_here(cache) });
        relocate(&relocator, next, insns.len - stub.count, site_to_probe(patcher, loaded, next));
    }
    relocate_jump(&relocator, stretch.end);
    return stub;
}

static void write_jump(struct patcher *patcher, const struct loaded *loaded, remote_addr at,
                       remote_addr to)
{
    uint8_t jump[WINDOW_JUMP_SIZE] = { 0xe9 };
    uint32_t displacement = (uint32_t)(to - (at + sizeof jump));
    memcpy(jump + 1, &displacement, sizeof displacement);
    code_pages_write(&patcher->pages, loaded, at, jump, sizeof jump);
}

static bool has_mirror(const struct patcher *patcher, const struct loaded *loaded)
{
    if (loaded->veneers)
        return patcher->stubs.len < RF_VENEER_SIZE / VENEER_SIZE;
    return loaded->start >= RF_MODULES && loaded->end <= RF_MODULES_END;
}

static void divert(struct patcher *patcher, const struct loaded *loaded, remote_addr start,
                   size_t stub_index)
{
    remote_addr pad = start + WINDOW_JUMP_SIZE + RF_MIRROR_SHIFT;
    remote_addr to = patcher->copies.items[patcher->stubs.items[stub_index].first].target;
    if (loaded->veneers) {
        uint8_t veneer[14] = { 0xff, 0x25 }; /* jmp *(the next eight bytes) */
        memcpy(veneer + 6, &to, sizeof to);
        to = loaded->veneers + stub_index * VENEER_SIZE;
        code_pages_write(&patcher->pages, loaded, to, veneer, sizeof veneer);
    }
    write_jump(patcher, loaded, pad, to);
    write_jump(patcher, loaded, start, pad);
}

static void write_trap(struct patcher *patcher, const struct loaded *loaded, remote_addr at)
{
    code_pages_write(&patcher->pages, loaded, at, &(uint8_t){ RF_TRAP_BYTE }, 1);
}

/* `first` to `end` are the patches that the stretch covers. */
static void apply_stretch(struct patcher *patcher, const struct loaded *loaded,
                          struct stretch stretch, const struct patch *first,
                          const struct patch *end)
{
    uint64_t key = mix_in(mix_in(loaded_site(loaded, stretch.start), stretch.start), stretch.end);
    for (const struct patch *patch = first; patch < end; patch++)
        key = patch->wanted ? mix_in(key, patch->site) : key;
    uint64_t number = map_get(&patcher->stub_for, key | 1);
    if (!number) {
        VEC_PUSH(&patcher->stubs, relocate_stretch(patcher, loaded, stretch));
        *map_slot(&patcher->stub_for, key | 1) = number = patcher->stubs.len;
    }
    struct stub stub = patcher->stubs.items[number - 1];
    for (const struct rf_lookup *copy = &patcher->copies.items[stub.first]; stub.count-- > 0;
         copy++) {
        patcher_clear_tripwire(patcher, copy->key & ~RF_LOOKUP_PATCHED);
        cache_set_lookup(&patcher->space->cache, copy->key, copy->target);
    }
    for (const struct patch *patch = first; patch < end; patch++)
        if (patch->wanted && patch->window.end)
            write_trap(patcher, loaded, loaded->bias + patch->window.site);
    if (stretch.jumps)
        divert(patcher, loaded, stretch.start, number - 1);
}

static void undo(struct patcher *patcher, const struct loaded *loaded,
                 struct module_patches *module)
{
    struct cache *cache = &patcher->space->cache;
    VEC_EACH(stretch, &module->applied) {
        code_pages_restore(&patcher->pages, loaded, stretch->start, stretch->end - stretch->start);
        for (remote_addr at = stretch->start; at < stretch->end; at++)
            if (cache_lookup(cache, at | RF_LOOKUP_PATCHED))
                cache_set_lookup(cache, at | RF_LOOKUP_PATCHED, 0);
    }
    module->applied.len = 0;
}

/* False if the site is not an instruction that can be moved. */
static bool prepare(struct patcher *patcher, const struct loaded *loaded,
                    struct module_patches *module, struct patch *patch)
{
    if (!patch->has_window)
        patch->window = windows_choose(&module->windows, loaded->module->image, patch->window.site);
    patch->has_window = true;
    struct rf_site *site = &patcher->space->cache.shared->sites[patch->site];
    remote_addr address = loaded->bias + patch->window.site;
    struct insn insn;
    if (patch->window.jumps && !has_mirror(patcher, loaded) &&
        loaded_decode(loaded, address, &insn))
        patch->window = (struct window){ patch->window.site, patch->window.site,
                                         patch->window.site + insn.length, false };
    if (patch->window.end && patch->needs_step && (!site->step || site->address != address) &&
        loaded_decode(loaded, address, &insn)) {
        space_describe_site(patcher->space, loaded, &insn);
        site->step = relocate_step(&patcher->space->cache, &insn);
    }
    return patch->window.end != 0;
}

static void apply_module(struct patcher *patcher, const struct loaded *loaded,
                         struct module_patches *module)
{
    const struct patch *first = NULL;
    struct stretch stretch = { 0 };
    undo(patcher, loaded, module);
    VEC_EACH(patch, &module->patches) {
        if (!patch->wanted || !prepare(patcher, loaded, module, patch))
            continue;
        const struct window *window = &patch->window;
        struct stretch next = { loaded->bias + window->start, loaded->bias + window->end,
                                window->jumps };
        if (first && next.start < stretch.end) { /* they overlap, so one copy serves both */
            stretch.jumps |= next.jumps && next.start == stretch.start;
            stretch.end = MAX(stretch.end, next.end);
            continue;
        }
        if (first)
            apply_stretch(patcher, loaded, *VEC_PUSH(&module->applied, stretch), first, patch);
        first = patch;
        stretch = next;
    }
    if (first)
        apply_stretch(patcher, loaded, *VEC_PUSH(&module->applied, stretch), first,
                      module->patches.items + module->patches.len);
    module->changed = false;
}

bool patcher_apply(struct patcher *patcher, struct error *err)
{
    VEC_EACH(loaded, &patcher->space->modules) {
        struct module_patches *module = patches_of(patcher, loaded->module->index);
        if (!module->changed)
            continue;
        if (!cache_has_room(&patcher->space->cache))
            return fail(err, "the program needs more than %ld MiB of relocated code",
                        (RF_MODULES - RF_CACHE) >> 20);
        apply_module(patcher, loaded, module);
    }
    return true;
}

void patcher_note_loaded(struct patcher *patcher, const struct loaded *loaded)
{
    VEC_EACH(hook, &loaded->module->hooks)
        patcher_pin(patcher, site_make(loaded->module->index, hook->offset));
    patches_of(patcher, loaded->module->index)->changed = true;
}

void patcher_set_tripwire(struct patcher *patcher, remote_addr address)
{
    const struct loaded *loaded = space_module_at(patcher->space, address);
    size_t len;
    const uint8_t *before =
        loaded ? outline_code_at(loaded->module->image, address - 1 - loaded->bias, &len) : NULL;
    /* After a lock prefix it would be in the middle of an instruction. */
    if (!before || len < 2 || *before == 0xf0 || image_is_loader(loaded->module->image) ||
        cache_lookup(&patcher->space->cache, address | RF_LOOKUP_PATCHED))
        return;
    *map_slot(&patcher->tripwires, address) = true;
    write_trap(patcher, loaded, address);
}

bool patcher_clear_tripwire(struct patcher *patcher, remote_addr address)
{
    if (!address || !map_get(&patcher->tripwires, address))
        return false;
    *map_slot(&patcher->tripwires, address) = false;
    code_pages_restore(&patcher->pages, space_module_at(patcher->space, address), address, 1);
    return true;
}
