#include "daemon/binary/module.h"

#include "daemon/binary/debug_file.h"

/* libdw inflates every compressed section on opening a file, at about 60 MB of input a second:
 * 60 ms for Debian's libc. A runtime library's source is seldom at hand, so its line numbers are
 * not worth more than about 15 ms. */
enum { RUNTIME_COMPRESSED_BYTES_MAX = 1 << 20 };

struct module *module_new(struct image *image, uint64_t bias)
{
    uint64_t end = 0;
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(image, i)); i++)
        end = MAX(end, segment->address + segment->memory_size);
    struct module *module = must_alloc(1, sizeof *module);
    module->image = image;
    module->bias = bias;
    module->start = bias + image_segment(image, 0)->address;
    module->end = bias + end;
    return module;
}

void module_free(struct module *module)
{
    die_index_close(module->dies);
    VEC_FREE(&module->symbols);
    elf_file_close(&module->debug_file);
    free(module);
}

struct module *module_at(const module_list *modules, remote_addr address)
{
    for (size_t i = 0; i < modules->len; i++)
        if (address >= modules->items[i]->start && address < modules->items[i]->end)
            return modules->items[i];
    return NULL;
}

bool module_has_code_at(const struct module *module, remote_addr address)
{
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(module->image, i)); i++)
        if (segment->executable && address - module->bias - segment->address < segment->memory_size)
            return true;
    return false;
}

static bool has_dwarf(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}

const struct elf_file *module_debug_file(struct module *module)
{
    if (!module->sought_debug_file && !has_dwarf(image_file(module->image)))
        debug_file_open(&module->debug_file, module->image, DEBUG_FILE_ROOT);
    module->sought_debug_file = true;
    return module->debug_file.header ? &module->debug_file : NULL;
}

static void read_symbols(struct module *module)
{
    const struct elf_file *file = image_file(module->image);
    const struct elf_file *debug = module_debug_file(module);
    struct symbol_table full = debug ? symbol_table_full(debug) : (struct symbol_table){ 0 };
    symbol_map_add(&module->symbols, full.count ? full : symbol_table_full(file));
    symbol_map_add(&module->symbols, symbol_table_dynamic(file));
    symbol_map_finish(&module->symbols);
    module->sought_symbols = true;
}

const symbol_map *module_symbols(struct module *module)
{
    if (!module->sought_symbols)
        read_symbols(module);
    return &module->symbols;
}

const struct symbol *module_symbol(struct module *module, uint64_t address)
{
    const struct symbol *symbol = symbol_map_before(module_symbols(module), address);
    if (!symbol || address == symbol->address || address - symbol->address < symbol->size)
        return symbol;
    /* Functions in assembly often have no size, but do have unwind information. */
    uint64_t start, end;
    bool is_same_function = !symbol->size &&
                            image_function_bounds(module->image, address, &start, &end) &&
                            start <= symbol->address;
    return is_same_function ? symbol : NULL;
}

static uint64_t compressed_bytes(const struct elf_file *file)
{
    uint64_t total = 0;
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].sh_flags & SHF_COMPRESSED)
            total += file->sections[i].sh_size;
    return total;
}

struct die_index *module_dies(struct module *module)
{
    if (module->sought_dies)
        return module->dies;
    module->sought_dies = true;
    const struct elf_file *debug = module_debug_file(module);
    const struct elf_file *file = debug ? debug : image_file(module->image);
    bool is_too_slow =
        image_is_runtime(module->image) && compressed_bytes(file) > RUNTIME_COMPRESSED_BYTES_MAX;
    if (has_dwarf(file) && !is_too_slow)
        module->dies = die_index_open(file->fd);
    return module->dies;
}
