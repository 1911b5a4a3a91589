#include "daemon/patch/space.h"

#include "daemon/patch/outline.h"
#include "daemon/patch/runtime_code.h"

#define MODULE_ALIGNMENT 0x10000

void space_init(struct space *space, uint8_t *code, struct rf_shared *shared,
                const struct rf_entries *entries)
{
    *space = (struct space){ 0 };
    cache_init(&space->cache, code, shared, entries);
    VEC_PUSH(&space->site_ids, 0);
    shared->site_count = 1;
}

void space_free(struct space *space)
{
    cache_free(&space->cache);
    VEC_FREE(&space->modules);
    VEC_FREE(&space->site_ids);
    map_free(&space->site_indexes);
    map_free(&space->reserved);
}

remote_addr space_reserve(struct space *space, const struct module *module, uint64_t size)
{
    uint64_t *address = map_slot(&space->reserved, module ? 2 * (uint64_t)module->index + 1 : size);
    uint64_t room = (size + MODULE_ALIGNMENT) & ~(uint64_t)(MODULE_ALIGNMENT - 1);
    if (!*address && room <= RF_MODULES_END - RF_MODULES - space->near_used)
        *address = RF_MODULES + (space->near_used += room) - room;
    else if (!*address && room <= RF_FAR_MODULES_END - RF_FAR_MODULES - space->far_used)
        *address = RF_FAR_MODULES + (space->far_used += room) - room;
    return *address;
}

struct loaded *space_add_module(struct space *space, const struct module *module, uint64_t bias)
{
    struct loaded loaded = { .module = module, .bias = bias, .start = UINT64_MAX };
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(module->image, i)); i++) {
        loaded.image_end = bias + segment->address + segment->memory_size;
        if (segment->executable) {
            loaded.start = MIN(loaded.start, bias + segment->address);
            loaded.end = MAX(loaded.end, bias + segment->address + segment->file_size);
        }
    }
    VEC_EACH(known, &space->modules) {
        if (known->module->index == module->index)
            return known->bias == bias ? known : NULL;
        if (known->start < loaded.end && known->end > loaded.start)
            return NULL;
    }
    return VEC_PUSH(&space->modules, loaded);
}

const struct loaded *space_module_at(const struct space *space, remote_addr address)
{
    VEC_EACH(loaded, &space->modules)
        if (address >= loaded->start && address < loaded->end)
            return loaded;
    return NULL;
}

const struct loaded *space_module_of(const struct space *space, site_id site)
{
    VEC_EACH(loaded, &space->modules)
        if (loaded->module->index == site_module(site))
            return loaded;
    return NULL;
}

/* String functions read whole vectors around their strings, and may be anywhere in a static
 * program. */
static bool may_overread(const struct image *image, const struct insn *insn)
{
    if (insn->is_masked)
        return true;
    return insn->is_vector_read &&
           (insn->site.size > 16 || image_is_runtime(image) || image_is_static_program(image));
}

bool loaded_decode(const struct loaded *loaded, remote_addr address, struct insn *insn)
{
    size_t len;
    const uint8_t *code = outline_code_at(loaded->module->image, address - loaded->bias, &len);
    if (!code || !decode(code, len, address, insn))
        return false;
    if (may_overread(loaded->module->image, insn))
        insn->site.flags |= RF_SITE_OVERREADS;
    runtime_code_mark(loaded->module->image, address - loaded->bias, insn);
    VEC_EACH(hook, &loaded->module->hooks) {
        if (hook->offset == address - loaded->bias) {
            insn->is_site = true;
            insn->site.kind = hook->kind;
        }
    }
    return true;
}

uint32_t space_site_index(struct space *space, site_id site)
{
    uint64_t *index = map_slot(&space->site_indexes, site);
    if (!*index && space->site_ids.len < RF_MAX_SITES) {
        *index = space->site_ids.len;
        VEC_PUSH(&space->site_ids, site);
        space->cache.shared->countdown[*index] = 1;
        space->cache.shared->site_count = (uint32_t)space->site_ids.len;
    }
    return (uint32_t)*index;
}

site_id space_site_id(const struct space *space, uint32_t index)
{
    return index < space->site_ids.len ? space->site_ids.items[index] : 0;
}

uint32_t space_describe_site(struct space *space, const struct loaded *loaded,
                             const struct insn *insn)
{
    uint32_t index = space_site_index(space, loaded_site(loaded, insn->address));
    struct rf_site *site = &space->cache.shared->sites[index];
    if (index && site->address != insn->address) {
        uint8_t learnt = site->flags & RF_SITE_SHARED;
        *site = insn->site;
        site->flags |= learnt;
    }
    return index;
}
