/* An image at its place in a process, with its symbols and DWARF, each read on first use.
 * Addresses are the file's own unless their type is remote_addr. */
#pragma once

#include "daemon/binary/die_index.h"
#include "daemon/binary/image_file.h"
#include "daemon/binary/symbol_map.h"
#include "daemon/os.h"

struct module {
    struct image *image;
    uint64_t bias;
    remote_addr start, end;

    /* Use the functions below for these. */
    bool sought_debug_file, sought_symbols, sought_dies;
    struct elf_file debug_file;
    symbol_map symbols;
    struct die_index *dies;
};

typedef VEC(struct module *) module_list;

struct module *module_new(struct image *image, uint64_t bias);
void module_free(struct module *module);
/* NULL if no module is there. */
struct module *module_at(const module_list *modules, remote_addr address);
bool module_has_code_at(const struct module *module, remote_addr address);

const symbol_map *module_symbols(struct module *module);
/* Each of these gives NULL if there is none. */
const struct elf_file *module_debug_file(struct module *module);
const struct symbol *module_symbol(struct module *module, uint64_t address);
struct die_index *module_dies(struct module *module);
