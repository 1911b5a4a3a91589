#include "daemon/binary/source_map.h"

#include <inttypes.h>

#include "daemon/binary/demangle.h"
#include "daemon/binary/frames.h"
#include "daemon/binary/imports.h"
#include "schedules/base/map.h"

struct source_map {
    struct module *module;
    struct map paths; /* libdw's name of a file, by its address, to our whole path */
    VEC(call_stack) described;
    struct map described_at; /* 1 + an address to 1 + an index into `described` */
};

struct source_map *source_map_new(struct image *image)
{
    struct source_map *map = must_alloc(1, sizeof *map);
    map->module = module_new(image, 0);
    return map;
}

void source_map_free(struct source_map *map)
{
    if (!map)
        return;
    MAP_EACH(entry, &map->paths)
        free((char *)(uintptr_t)entry->value);
    map_free(&map->paths);
    VEC_EACH(frames, &map->described)
        call_stack_free(frames);
    VEC_FREE(&map->described);
    map_free(&map->described_at);
    module_free(map->module);
    free(map);
}

bool source_map_has_symbols(struct source_map *map)
{
    const struct elf_file *debug = module_debug_file(map->module);
    return symbol_table_full(image_file(map->module->image)).count ||
           (debug && symbol_table_full(debug).count) || image_go_table(map->module->image)->count;
}

bool source_map_has_lines(struct source_map *map)
{
    return module_dies(map->module) != NULL;
}

bool source_map_function_at(struct source_map *map, uint64_t address,
                            struct source_function *function)
{
    const struct symbol *symbol = module_symbol(map->module, address);
    if (symbol && symbol->is_function && symbol->size) {
        *function = (struct source_function){ symbol->address, symbol->address + symbol->size,
                                              symbol->name };
        return true;
    }
    bool is_assembly;
    function->symbol = symbol && symbol->is_function
                           ? symbol->name
                           : image_go_function(map->module->image, address, &is_assembly);
    return image_function_bounds(map->module->image, address, &function->start, &function->end);
}

char *source_map_function_name(struct source_map *map, const struct source_function *function)
{
    return function->symbol
               ? demangle(function->symbol)
               : must_format("%s+0x%" PRIx64, image_name(map->module->image), function->start);
}

const char *source_map_stub_target(struct source_map *map, uint64_t address)
{
    return imports_of_stub(image_file(map->module->image), address);
}

const char *source_map_import_called(struct source_map *map, uint64_t end)
{
    return imports_of_call(image_file(map->module->image), end);
}

static bool is_named(const char *symbol, const char *name)
{
    if (!name || strcmp(symbol, name) == 0)
        return true;
    if (demangle_kind(symbol) == MANGLING_NONE && !strstr(symbol, name))
        return false;
    AUTO_FREE char *readable = demangle(symbol);
    return strcmp(readable, name) == 0;
}

/* An alias, which the map of symbols leaves out, or a name that we made up. 0 if it is neither. */
static uint64_t address_of_other_name(struct image *image, const char *name)
{
    size_t len = strlen(image_name(image));
    if (strncmp(name, image_name(image), len) != 0 || strncmp(name + len, "+0x", 3) != 0)
        return image_symbol(image, name);
    char *end;
    uint64_t address = strtoull(name + len + 1, &end, 16);
    return *end ? 0 : address;
}

void source_map_functions_named(struct source_map *map, const char *name, source_functions *found)
{
    size_t known = found->len;
    struct source_function function;
    VEC_EACH(symbol, module_symbols(map->module))
        if (symbol->is_function && is_named(symbol->name, name) &&
            source_map_function_at(map, symbol->address, &function))
            VEC_PUSH(found, function);
    if (found->len > known)
        return;
    const struct go_table *table = image_go_table(map->module->image);
    struct go_function go;
    for (uint32_t i = 0; i < table->count; i++)
        if (go_table_function(table, i, &go) && is_named(go.name, name))
            VEC_PUSH(found, (struct source_function){ go.start, go.end, go.name });
    uint64_t address = name ? address_of_other_name(map->module->image, name) : 0;
    if (found->len == known && address && source_map_function_at(map, address, &function))
        VEC_PUSH(found, function);
}

static const char *whole_path(struct source_map *map, Dwarf_Die *unit, const char *file)
{
    uint64_t *path = map_slot(&map->paths, (uintptr_t)file);
    if (!*path)
        *path = (uintptr_t)frames_whole_path(unit, file);
    return (const char *)(uintptr_t)*path;
}

/* The line table of one unit, which libdw has sorted by address. */
struct line_table {
    Dwarf_Die unit;
    Dwarf_Lines *lines;
    size_t count;
};

static bool read_table(struct line_table *table)
{
    return dwarf_getsrclines(&table->unit, &table->lines, &table->count) == 0;
}

static uint64_t address_of_row(const struct line_table *table, size_t index)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(table->lines, index), &address);
    return address;
}

/* False for the mark at the end of a sequence. */
static bool read_row(struct source_map *map, struct line_table *table, size_t index,
                     struct source_row *row)
{
    Dwarf_Line *entry = dwarf_onesrcline(table->lines, index);
    const char *file = dwarf_linesrc(entry, NULL, NULL);
    bool is_end;
    int line, column;
    if (!file || index + 1 == table->count || dwarf_lineendsequence(entry, &is_end) != 0 ||
        is_end || dwarf_lineno(entry, &line) != 0 || dwarf_linecol(entry, &column) != 0)
        return false;
    *row = (struct source_row){ .start = address_of_row(table, index),
                                .end = address_of_row(table, index + 1),
                                .file = whole_path(map, &table->unit, file),
                                .line = (uint32_t)line,
                                .column = (uint32_t)column };
    dwarf_linediscriminator(entry, &row->discriminator);
    dwarf_linebeginstatement(entry, &row->is_statement);
    return true;
}

static void add_rows_between(struct source_map *map, struct line_table *table, uint64_t start,
                             uint64_t end, source_rows *found)
{
    size_t after = 0;
    for (size_t high = table->count; after < high;) {
        size_t middle = after + (high - after) / 2;
        if (address_of_row(table, middle) <= start)
            after = middle + 1;
        else
            high = middle;
    }
    struct source_row row;
    for (size_t i = after ? after - 1 : 0; i < table->count && address_of_row(table, i) < end; i++)
        if (read_row(map, table, i, &row) && row.start < row.end)
            VEC_PUSH(found, row);
}

void source_map_rows_between(struct source_map *map, uint64_t start, uint64_t end,
                             source_rows *found)
{
    struct die_index *dies = module_dies(map->module);
    struct line_table table;
    uint64_t from, to;
    for (; dies && start < end && die_index_next_code(dies, start, &table.unit, &from, &to) &&
           from < end;
         start = to)
        if (read_table(&table))
            add_rows_between(map, &table, MAX(start, from), MIN(end, to), found);
}

static bool path_ends_with(const char *path, const char *ending)
{
    size_t len = strlen(path), wanted = strlen(ending);
    return len >= wanted && strcmp(path + len - wanted, ending) == 0 &&
           (len == wanted || path[len - wanted - 1] == '/');
}

static int compare_rows(const void *left, const void *right)
{
    const struct source_row *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->end, b->end);
}

void source_map_rows_of_line(struct source_map *map, const char *file, uint32_t line,
                             source_rows *found)
{
    struct die_index *dies = module_dies(map->module);
    size_t known = found->len;
    while (strncmp(file, "./", 2) == 0 || strncmp(file, "../", 3) == 0)
        file = strchr(file, '/') + 1;
    struct line_table table;
    for (size_t unit = 0; dies && die_index_nth_unit(dies, unit, &table.unit); unit++) {
        if (!read_table(&table))
            continue;
        struct source_row row;
        Dwarf_Die owner;
        /* The rows of code that the linker discarded are still there, at addresses of no use. */
        for (size_t i = 0; i < table.count; i++)
            if (read_row(map, &table, i, &row) && (!line || row.line == line) &&
                path_ends_with(row.file, file) && die_index_unit(dies, row.start, &owner) &&
                owner.cu == table.unit.cu)
                VEC_PUSH(found, row);
    }
    if (found->len > known)
        qsort(found->items + known, found->len - known, sizeof *found->items, compare_rows);
}

const call_stack *source_map_frames(struct source_map *map, uint64_t address)
{
    uint64_t *known = map_slot(&map->described_at, address + 1);
    if (!*known) {
        frames_describe(map->module, address, VEC_PUSH(&map->described, (call_stack){ 0 }));
        *known = map->described.len;
    }
    return &map->described.items[*known - 1];
}

void source_map_scopes(struct source_map *map, uint64_t address, source_scopes *found)
{
    frames_list_scopes(map->module, address, found);
}
