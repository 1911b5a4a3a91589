/* Symbols by address. Of several names for one address it keeps the one that a programmer would
 * have written: pthread_mutex_lock, not __pthread_mutex_lock. */
#pragma once

#include "daemon/binary/symbol_table.h"
#include "schedules/base/memory.h"

struct symbol {
    uint64_t address, size;
    const char *name; /* as in the file, which must stay open */
    uint32_t obscurity;
    bool is_function;
    bool has_reserved_name; /* this one or an alias */
};

typedef VEC(struct symbol) symbol_map;

void symbol_map_add(symbol_map *map, struct symbol_table table);
/* Call once, between the last add and the first lookup. */
void symbol_map_finish(symbol_map *map);
/* The last symbol that starts at or before `address`, or NULL. It may end before it. */
const struct symbol *symbol_map_before(const symbol_map *map, uint64_t address);
