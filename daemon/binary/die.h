/* Questions about one DWARF entry that libdw leaves to its callers. Attributes are looked for in
 * the entry's abstract origin and declaration too. */
#pragma once

#include <elfutils/libdw.h>

/* Real programs nest far less deeply. The limit bounds our recursion on corrupt files. */
enum { DIE_DEPTH_MAX = 200 };

#define DIE_EACH_CHILD(child, parent)                                                           \
    for (Dwarf_Die child, *child##_left = dwarf_child(parent, &(child)) == 0 ? &(child) : NULL; \
         child##_left; child##_left = dwarf_siblingof(&(child), &(child)) == 0 ? &(child) : NULL)

/* NULL if absent. */
const char *die_string(Dwarf_Die *die, unsigned attribute);
bool die_number(Dwarf_Die *die, unsigned attribute, uint64_t *value);
bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target);
/* The entry that stands in the scope where the source has it. */
Dwarf_Die die_declaration(Dwarf_Die die);
/* With the namespaces, types and functions around it; NULL if nameless. The caller frees it. */
char *die_qualified_name(Dwarf_Die *die);
/* The file that declares it, or NULL. */
const char *die_source_file(Dwarf_Die *die);
bool die_is_rust(Dwarf_Die *die);
