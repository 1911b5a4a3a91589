#include "daemon/binary/ownership.h"

#include "daemon/binary/standard_library.h"
#include "daemon/binary/symbol_table.h"

static void add_go_functions(ownership *ranges, const struct go_table *go)
{
    struct go_function function;
    for (uint32_t i = 0; i < go->count; i++) {
        enum code_owner owner = go_table_function(go, i, &function)
                                    ? standard_library_go_owner(function.name)
                                    : OWNER_PROGRAM;
        if (owner != OWNER_PROGRAM)
            VEC_PUSH(ranges, (struct owned_range){ function.start, function.end, owner });
    }
}

static void add_library_functions(ownership *ranges, const struct elf_file *file, bool has_libc)
{
    struct symbol_table table = symbol_table_full(file);
    for (uint32_t i = 1; i < table.count; i++) {
        const Elf64_Sym *symbol = &table.symbols[i];
        if (!symbol_table_is_defined(&table, i) || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        const char *name = symbol_table_name(&table, i);
        if (standard_library_is_sanitizer(name) ||
            (has_libc && demangle_kind(name) == MANGLING_NONE &&
             standard_library_owns_c_function(name)))
            VEC_PUSH(ranges,
                     (struct owned_range){ symbol->st_value, symbol->st_value + symbol->st_size,
                                           OWNER_LIBRARY });
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const struct owned_range *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->end, b->end);
}

void ownership_find(ownership *ranges, const struct elf_file *file, const struct go_table *go,
                    bool has_libc)
{
    add_go_functions(ranges, go);
    if (!go->count)
        add_library_functions(ranges, file, has_libc);
    VEC_SORT(ranges, compare_ranges);
}

enum code_owner ownership_at(const ownership *ranges, uint64_t address)
{
    size_t low = 0;
    for (size_t high = ranges->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < ranges->items[low - 1].end ? ranges->items[low - 1].owner
                                                       : OWNER_PROGRAM;
}
