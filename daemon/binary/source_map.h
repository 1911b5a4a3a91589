/* Between the source of one file and its code, both ways: functions by name or address, and the
 * line table. Separate debug files are used. Addresses are the file's own, and strings live as long
 * as the map. Nothing is read before it is needed. Not for sharing between threads. */
#pragma once

#include "daemon/binary/image.h"
#include "schedules/finding.h"

struct source_map;

struct source_function {
    uint64_t start, end;
    const char *symbol; /* as in the file, so perhaps mangled; NULL if it is stripped */
};

typedef VEC(struct source_function) source_functions;

/* The code from `start` to `end` is for this place. In inlined code that is the innermost one. */
struct source_row {
    uint64_t start, end;
    const char *file; /* a whole path, as in a frame */
    uint32_t line, column, discriminator;
    bool is_statement; /* where a debugger would stop */
};

typedef VEC(struct source_row) source_rows;

/* A place in a function, as a compiler knows it. */
struct source_scope {
    const char *symbol; /* of the function, mangled; NULL if it has no name */
    uint32_t function_line, line, discriminator;
    bool is_from_llvm; /* each compiler numbers discriminators in its own way */
};

typedef VEC(struct source_scope) source_scopes;

/* `image` is borrowed. */
struct source_map *source_map_new(struct image *image);
void source_map_free(struct source_map *map);

bool source_map_has_symbols(struct source_map *map);
bool source_map_has_lines(struct source_map *map);

/* By its symbol, or else by the unwind tables. */
bool source_map_function_at(struct source_map *map, uint64_t address,
                            struct source_function *function);
/* Appends, in address order, the functions with this symbol or this demangled name ("ns::f", with
 * no parameters): so all overloads, clones and ".cold" parts. With NULL, all that have a symbol. */
void source_map_functions_named(struct source_map *map, const char *name, source_functions *found);
/* Demangled, or "FILE+0xSTART" without a symbol, which the above accepts too. The caller frees it.
 */
char *source_map_function_name(struct source_map *map, const struct source_function *function);

/* The symbol of another file's function, or NULL: the one that the stub at `address` leads to, and
 * the one called by the instruction that ends just before `end`. */
const char *source_map_stub_target(struct source_map *map, uint64_t address);
const char *source_map_import_called(struct source_map *map, uint64_t end);

/* Appends, in address order, the rows that have code between `start` and `end`. */
void source_map_rows_between(struct source_map *map, uint64_t start, uint64_t end,
                             source_rows *found);
/* Appends, in address order, the rows of a line, or with 0 of every line. `file` is a path or its
 * last components. Where several statements begin at one address, all but the last are empty rows,
 * which only this function gives. */
void source_map_rows_of_line(struct source_map *map, const char *file, uint32_t line,
                             source_rows *found);

/* At least one frame, innermost first: the functions inlined at `address`, and the one around them.
 * Valid until the next call. */
const call_stack *source_map_frames(struct source_map *map, uint64_t address);
/* Appends the same places outermost first, or none without DWARF. */
void source_map_scopes(struct source_map *map, uint64_t address, source_scopes *found);
