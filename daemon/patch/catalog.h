/* The modules that a search has met, each opened once and shared by all its processes. A module's
 * index is the one in its site ids. Safe to share between threads. */
#pragma once

#include "agent/abi.h"
#include "daemon/binary/image.h"
#include "schedules/site.h"

/* An instruction at which the agent must always be entered, though nothing would trap there. */
struct hook {
    uint64_t offset;
    enum rf_site_kind kind;
};

struct module {
    uint32_t index;
    struct image *image;
    VEC(struct hook) hooks;
};

struct catalog;

/* Modules in `known`, which may be NULL, keep their indexes. */
struct catalog *catalog_new(const module_table *known);
void catalog_free(struct catalog *catalog);

/* The module in the file at `path`. It lives as long as the catalog. */
MUST_USE const struct module *catalog_open(struct catalog *catalog, const char *path,
                                           struct error *err);
/* NULL if no such module has been loaded. */
const struct module *catalog_find(struct catalog *catalog, uint32_t index);
uint32_t catalog_intern(struct catalog *catalog, const struct module_name *name);
/* `names` is overwritten. */
void catalog_copy_names(struct catalog *catalog, module_table *names);
