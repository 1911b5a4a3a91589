/* A site is one instruction: a module and the address that the module's ELF file gives it.
 * A module is known by its identity, which survives moving or stripping the file. */
#pragma once

#include <stdint.h>

#include "schedules/base/memory.h"

/* 0 is no site. Only meaningful beside the module table that it indexes. */
typedef uint64_t site_id;

typedef VEC(site_id) site_list;

#define SITE_OFFSET_BITS 40

static inline site_id site_make(uint32_t module, uint64_t offset)
{
    return (uint64_t)(module + 1) << SITE_OFFSET_BITS | offset;
}

static inline uint32_t site_module(site_id site)
{
    return (uint32_t)(site >> SITE_OFFSET_BITS) - 1;
}

static inline uint64_t site_offset(site_id site)
{
    return site & (((uint64_t)1 << SITE_OFFSET_BITS) - 1);
}

struct module_name {
    char *identity; /* hex: the build id, or a hash of the code */
    char *name;     /* the file's base name, for people */
};

typedef VEC(struct module_name) module_table;

/* The index of the module with this identity, which is added if it is new. */
uint32_t module_table_intern(module_table *table, const char *identity, const char *name);
void module_table_free(module_table *table);
