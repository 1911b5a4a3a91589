#include "daemon/binary/symbol_map.h"

/* Of two aliases the lower wins. The tests are in order of weight. */
static uint32_t obscurity_of(const struct symbol_table *table, uint32_t index)
{
    const Elf64_Sym *symbol = &table->symbols[index];
    uint32_t underscores = (uint32_t)strspn(symbol_table_name(table, index), "_");
    uint32_t obscurity = symbol->st_size == 0;
    obscurity = obscurity << 2 | MIN(underscores, 3);
    obscurity = obscurity << 1 | symbol_table_is_old_version(table, index);
    obscurity = obscurity << 1 | (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL);
    return obscurity;
}

void symbol_map_add(symbol_map *map, struct symbol_table table)
{
    for (uint32_t i = 1; i < table.count; i++) {
        const Elf64_Sym *entry = &table.symbols[i];
        unsigned type = ELF64_ST_TYPE(entry->st_info);
        /* A bare label would hide the function or object that it is in. */
        if (!symbol_table_is_defined(&table, i) || (type != STT_FUNC && !entry->st_size))
            continue;
        const char *name = symbol_table_name(&table, i);
        struct symbol symbol = {
            .address = entry->st_value,
            .size = entry->st_size,
            .name = name,
            .obscurity = obscurity_of(&table, i),
            .is_function = type == STT_FUNC || type == STT_GNU_IFUNC,
            .has_reserved_name = strncmp(name, "__", 2) == 0 || strncmp(name, "_IO_", 4) == 0,
        };
        VEC_PUSH(map, symbol);
    }
}

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    if (a->address != b->address)
        return COMPARE(a->address, b->address);
    if (a->obscurity != b->obscurity)
        return COMPARE(a->obscurity, b->obscurity);
    /* The shorter is the usual one: "open" and "open64", "raise" and "gsignal". */
    size_t a_len = strcspn(a->name, "@"), b_len = strcspn(b->name, "@");
    return a_len != b_len ? COMPARE(a_len, b_len) : strcmp(a->name, b->name);
}

void symbol_map_finish(symbol_map *map)
{
    VEC_SORT(map, compare_symbols);
    size_t kept = 0;
    VEC_EACH(symbol, map) {
        if (kept && map->items[kept - 1].address == symbol->address)
            map->items[kept - 1].has_reserved_name |= symbol->has_reserved_name;
        else
            map->items[kept++] = *symbol;
    }
    map->len = kept;
}

const struct symbol *symbol_map_before(const symbol_map *map, uint64_t address)
{
    size_t low = 0;
    for (size_t high = map->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (map->items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &map->items[low - 1] : NULL;
}
