/* The table that Go's own tracebacks use (pclntab, as of Go 1.18), read in place. It names, bounds
 * and unwinds every Go function, and stripping keeps it. Addresses are the file's own. */
#pragma once

#include "daemon/binary/elf_file.h"

struct go_table {
    uint32_t count; /* of functions; 0 if the file has no table that can be used */
    uint64_t text;
    uint32_t flags_at; /* in a function's record */
    struct span names, units, files, values, functions;
};

struct go_function {
    uint64_t start, end;
    const char *name; /* "main.(*server).run" */
    bool is_assembly;
    uint32_t frame_sizes, files, lines, unit; /* where the rest is in the table */
};

struct go_table go_table_find(const struct elf_file *file);

bool go_table_covers(const struct go_table *table, uint64_t address);
/* In address order. False if the entry is malformed. */
bool go_table_function(const struct go_table *table, uint32_t index, struct go_function *function);
bool go_table_function_at(const struct go_table *table, uint64_t address,
                          struct go_function *function);
/* The bytes between the stack pointer and the return address, or -1. */
int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address);
/* The source file, or NULL. In inlined code the place is the innermost one. */
const char *go_table_line(const struct go_table *table, const struct go_function *function,
                          uint64_t address, uint32_t *line);
