/* What the source calls one code address: its function, and the functions inlined there. */
#pragma once

#include "daemon/binary/module.h"
#include "daemon/binary/source_map.h"

/* Appends at least one frame, innermost first. `address` is the file's own, and may be any byte of
 * an instruction. */
void frames_describe(struct module *module, uint64_t address, call_stack *stack);
/* As source_map_scopes(). */
void frames_list_scopes(struct module *module, uint64_t address, source_scopes *scopes);
/* Of a file that `unit` names. The caller frees it. */
char *frames_whole_path(Dwarf_Die *unit, const char *file);
