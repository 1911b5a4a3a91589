/* One of a file's two symbol tables, read in place, with an index by name that is built on request.
 */
#pragma once

#include "daemon/binary/elf_file.h"

struct symbol_table {
    const Elf64_Sym *symbols;
    uint32_t count;
    struct span names;        /* ends in NUL */
    const uint16_t *versions; /* `count` of them, or NULL */
    /* Hash chains of symbol numbers. Symbol 0 is reserved, so 0 ends a chain. */
    uint32_t *buckets, *next;
    uint32_t bucket_mask;
};

/* .symtab and .dynsym; empty when absent or malformed. The second needs no section headers. */
struct symbol_table symbol_table_full(const struct elf_file *file);
struct symbol_table symbol_table_dynamic(const struct elf_file *file);
void symbol_table_free(struct symbol_table *table);

/* Whether the symbol names an address in this file: not undefined, absolute or thread-local. */
bool symbol_table_is_defined(const struct symbol_table *table, uint32_t index);
/* Whether it is a version that only old programs bind to. */
bool symbol_table_is_old_version(const struct symbol_table *table, uint32_t index);
/* In .symtab this may end in "@VERSION" or "@@VERSION". */
const char *symbol_table_name(const struct symbol_table *table, uint32_t index);

void symbol_table_index(struct symbol_table *table);
/* The default version of a defined symbol, a global one if there is one, or NULL. Needs the index.
 */
const Elf64_Sym *symbol_table_find(const struct symbol_table *table, const char *name);
