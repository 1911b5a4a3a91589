/* The code of one address space: which modules are loaded where, and the table of their sites that
 * the agent reads. A site gets its index when it is first named, loaded or not, and keeps it. */
#pragma once

#include "daemon/patch/cache.h"
#include "daemon/patch/catalog.h"
#include "daemon/patch/decode.h"
#include "schedules/base/map.h"

typedef VEC(remote_addr) address_list;

struct loaded {
    const struct module *module;
    uint64_t bias;
    remote_addr start, end; /* of its code */
    remote_addr image_end;
    remote_addr veneers; /* for a program out of the cache's reach; else 0 */
};

struct space {
    struct cache cache;
    VEC(struct loaded) modules;
    struct map reserved; /* for a module or a size: its address */
    uint64_t near_used, far_used;
    VEC(site_id) site_ids; /* by index */
    struct map site_indexes;
};

void space_init(struct space *space, uint8_t *code, struct rf_shared *shared,
                const struct rf_entries *entries);
void space_free(struct space *space);

/* The address for `size` bytes of this module, or with NULL of any of that size: the same every
 * time, and in reach of the cache while there is room. 0 if there is none at all. */
remote_addr space_reserve(struct space *space, const struct module *module, uint64_t size);
/* A module stays where it is first added: NULL if it is elsewhere, or another is there. Valid until
 * the next is added. */
struct loaded *space_add_module(struct space *space, const struct module *module, uint64_t bias);
const struct loaded *space_module_at(const struct space *space, remote_addr address);
const struct loaded *space_module_of(const struct space *space, site_id site);

static inline site_id loaded_site(const struct loaded *loaded, remote_addr address)
{
    return site_make(loaded->module->index, address - loaded->bias);
}

/* Decodes from the file, so patches do not show. A hook shows as the instruction's site. */
bool loaded_decode(const struct loaded *loaded, remote_addr address, struct insn *insn);

/* 0 if the table is full. */
uint32_t space_site_index(struct space *space, site_id site);
/* 0 for an index that names none. */
site_id space_site_id(const struct space *space, uint32_t index);
/* Makes the table describe this instruction, and returns its index. */
uint32_t space_describe_site(struct space *space, const struct loaded *loaded,
                             const struct insn *insn);
