/* The DWARF entries of one file by address. Units are found by their own ranges, because clang
 * writes no .debug_aranges, and a unit's contents are indexed when first needed. */
#pragma once

#include "daemon/binary/die.h"
#include "schedules/base/memory.h"

struct die_index;

typedef VEC(Dwarf_Die) die_list;

/* NULL if the file has no usable DWARF. `fd` is borrowed. */
struct die_index *die_index_open(int fd);
void die_index_close(struct die_index *index);

/* The unit whose line table covers `address`. */
bool die_index_unit(struct die_index *index, uint64_t address, Dwarf_Die *unit);
/* The first stretch of one unit's code that ends after `address`. */
bool die_index_next_code(struct die_index *index, uint64_t address, Dwarf_Die *unit,
                         uint64_t *start, uint64_t *end);
/* False past the last. */
bool die_index_nth_unit(struct die_index *index, size_t number, Dwarf_Die *unit);
/* The function, not an inlined one, whose code covers `address`. */
bool die_index_function(struct die_index *index, uint64_t address, Dwarf_Die *function);
/* Appends the calls inlined into `function` that cover `address`, outermost first. */
void die_index_inlined(struct die_index *index, Dwarf_Die *function, uint64_t address,
                       die_list *calls);
/* As die_qualified_name(), but kept by the index. */
const char *die_index_name(struct die_index *index, Dwarf_Die *die);
/* The variable that starts at `address`. */
bool die_index_variable(struct die_index *index, uint64_t address, Dwarf_Die *variable);
