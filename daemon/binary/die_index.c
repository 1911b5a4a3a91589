#include "daemon/binary/die_index.h"

#include <dwarf.h>

#include "schedules/base/map.h"
#include "schedules/base/memory.h"

struct range {
    uint64_t start, end;
    size_t owner; /* an index into `units` or `entries` */
};

typedef VEC(struct range) range_list;

struct unit {
    Dwarf_Die die;
    bool is_indexed;
    range_list functions;
};

/* An inlined call, or the function at the root of some. Those inside it follow it. */
struct call {
    Dwarf_Die die;
    size_t first_range, end_range; /* in `call_ranges` */
    size_t end;                    /* of those inside it */
};

struct die_index {
    Dwarf *dwarf;
    VEC(struct unit) units;
    range_list unit_ranges;
    VEC(Dwarf_Die) entries;
    struct map variables; /* address to 1 + an index into `entries` */
    VEC(struct call) calls;
    range_list call_ranges;
    struct map call_roots; /* a function's entry, by its address in memory, to 1 + an index */
    struct map names;      /* a declaration's, in the same way, to its name */
    struct map outermost;  /* those of functions that lie directly in a unit */
};

static void add_ranges(range_list *list, Dwarf_Die *die, size_t owner)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        /* Linkers give discarded code the address 0, 1 or -1. */
        if (start > 1 && start < end)
            VEC_PUSH(list, (struct range){ start, end, owner });
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    /* Every unit that uses an inline function may claim its one copy. Linkers keep the first, and
     * lookups take the last of equals. */
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->owner, a->owner);
}

static size_t count_starts_up_to(const range_list *list, uint64_t address)
{
    size_t low = 0;
    for (size_t high = list->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (list->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct range *find_range(const range_list *list, uint64_t address)
{
    size_t low = count_starts_up_to(list, address);
    return low && address < list->items[low - 1].end ? &list->items[low - 1] : NULL;
}

struct die_index *die_index_open(int fd)
{
    Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);
    if (!dwarf)
        return NULL;
    struct die_index *index = must_alloc(1, sizeof *index);
    index->dwarf = dwarf;
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, &type, &die, NULL) == 0;) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        add_ranges(&index->unit_ranges, &die, index->units.len);
        VEC_PUSH(&index->units, (struct unit){ .die = die });
    }
    VEC_SORT(&index->unit_ranges, compare_ranges);
    return index;
}

void die_index_close(struct die_index *index)
{
    if (!index)
        return;
    VEC_EACH(unit, &index->units)
        VEC_FREE(&unit->functions);
    VEC_FREE(&index->units);
    VEC_FREE(&index->unit_ranges);
    VEC_FREE(&index->entries);
    map_free(&index->variables);
    VEC_FREE(&index->calls);
    VEC_FREE(&index->call_ranges);
    map_free(&index->call_roots);
    MAP_EACH(name, &index->names)
        free((char *)(uintptr_t)name->value);
    map_free(&index->names);
    map_free(&index->outermost);
    dwarf_end(index->dwarf);
    free(index);
}

/* 0 unless the whole variable is at one fixed address. */
static uint64_t fixed_address(Dwarf_Die *variable)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Block block;
    /* libdw keeps every expression that it parses, so look at the first byte before asking. */
    if (!dwarf_attr(variable, DW_AT_location, &location) ||
        dwarf_formblock(&location, &block) != 0 || !block.length ||
        (block.data[0] != DW_OP_addr && block.data[0] != DW_OP_addrx &&
         block.data[0] != DW_OP_GNU_addr_index))
        return 0;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_getlocation(&location, &ops, &count) != 0 || count != 1)
        return 0;
    if (ops->atom == DW_OP_addr)
        return ops->number;
    Dwarf_Addr address;
    if (dwarf_getlocation_attr(&location, ops, &indexed) != 0 ||
        dwarf_formaddr(&indexed, &address) != 0)
        return 0;
    return address;
}

/* Functions hide anywhere: gcc puts a lambda's code inside its type, inside the function around it.
 */
static void index_children(struct die_index *index, struct unit *unit, Dwarf_Die *parent, int depth)
{
    DIE_EACH_CHILD(child, parent) {
        int tag = dwarf_tag(&child);
        size_t known_ranges = unit->functions.len;
        if (tag == DW_TAG_subprogram)
            add_ranges(&unit->functions, &child, index->entries.len);
        if (tag == DW_TAG_subprogram && !depth)
            *map_slot(&index->outermost, (uintptr_t)child.addr) = true;
        uint64_t address = tag == DW_TAG_variable ? fixed_address(&child) : 0;
        if (address || unit->functions.len > known_ranges)
            VEC_PUSH(&index->entries, child);
        if (address)
            *map_slot(&index->variables, address) = index->entries.len;
        if (depth < DIE_DEPTH_MAX)
            index_children(index, unit, &child, depth + 1);
    }
}

static void index_unit(struct die_index *index, struct unit *unit)
{
    if (unit->is_indexed)
        return;
    unit->is_indexed = true;
    /* With -gsplit-dwarf the contents are in a .dwo file. */
    Dwarf_Die split;
    bool is_split =
        dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) == 0 && split.addr;
    index_children(index, unit, is_split ? &split : &unit->die, 0);
    VEC_SORT(&unit->functions, compare_ranges);
}

static struct unit *find_unit(struct die_index *index, uint64_t address)
{
    const struct range *range = find_range(&index->unit_ranges, address);
    return range ? &index->units.items[range->owner] : NULL;
}

bool die_index_unit(struct die_index *index, uint64_t address, Dwarf_Die *unit)
{
    const struct unit *found = find_unit(index, address);
    if (found)
        *unit = found->die;
    return found != NULL;
}

bool die_index_next_code(struct die_index *index, uint64_t address, Dwarf_Die *unit,
                         uint64_t *start, uint64_t *end)
{
    const range_list *ranges = &index->unit_ranges;
    const struct range *range = find_range(ranges, address);
    size_t next = count_starts_up_to(ranges, address);
    if (!range && next < ranges->len)
        range = find_range(ranges, ranges->items[next].start);
    if (!range)
        return false;
    *unit = index->units.items[range->owner].die;
    *start = range->start;
    *end = range->end;
    return true;
}

bool die_index_nth_unit(struct die_index *index, size_t number, Dwarf_Die *unit)
{
    if (number < index->units.len)
        *unit = index->units.items[number].die;
    return number < index->units.len;
}

bool die_index_function(struct die_index *index, uint64_t address, Dwarf_Die *function)
{
    struct unit *unit = find_unit(index, address);
    if (!unit)
        return false;
    index_unit(index, unit);
    const struct range *range = find_range(&unit->functions, address);
    if (range)
        *function = index->entries.items[range->owner];
    return range != NULL;
}

/* A block's own ranges may be missing, or leave out code that is inlined into it, so only what is
 * inside a block is listed. */
static void list_calls(struct die_index *index, Dwarf_Die *scope, int depth)
{
    bool is_call = dwarf_tag(scope) != DW_TAG_lexical_block;
    size_t own = index->calls.len;
    if (is_call) {
        size_t first_range = index->call_ranges.len;
        add_ranges(&index->call_ranges, scope, own);
        VEC_PUSH(&index->calls, (struct call){ *scope, first_range, index->call_ranges.len, 0 });
    }
    DIE_EACH_CHILD(child, scope) {
        int tag = dwarf_tag(&child);
        if (depth < DIE_DEPTH_MAX &&
            (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block))
            list_calls(index, &child, depth + 1);
    }
    if (is_call)
        index->calls.items[own].end = index->calls.len;
}

static bool call_covers(const struct die_index *index, const struct call *call, uint64_t address)
{
    for (size_t i = call->first_range; i < call->end_range; i++)
        if (address >= index->call_ranges.items[i].start &&
            address < index->call_ranges.items[i].end)
            return true;
    return false;
}

void die_index_inlined(struct die_index *index, Dwarf_Die *function, uint64_t address,
                       die_list *calls)
{
    uint64_t *root = map_slot(&index->call_roots, (uintptr_t)function->addr);
    if (!*root) {
        *root = index->calls.len + 1;
        list_calls(index, function, 0);
    }
    for (size_t at = *root, end = index->calls.items[*root - 1].end; at < end;) {
        const struct call *call = &index->calls.items[at++];
        if (call_covers(index, call, address)) {
            VEC_PUSH(calls, call->die);
            end = call->end;
        } else {
            at = call->end;
        }
    }
}

const char *die_index_name(struct die_index *index, Dwarf_Die *die)
{
    uintptr_t declaration = (uintptr_t)die_declaration(*die).addr;
    /* Finding the scopes around an entry takes a walk over its unit. */
    if (map_get(&index->outermost, declaration))
        return die_string(die, DW_AT_name);
    uint64_t *name = map_slot(&index->names, declaration);
    if (!*name)
        *name = (uintptr_t)die_qualified_name(die);
    return (const char *)(uintptr_t)*name;
}

bool die_index_variable(struct die_index *index, uint64_t address, Dwarf_Die *variable)
{
    /* Nothing says which unit defines a variable, but a program's own come before its libraries'.
     */
    for (size_t i = 0; i < index->units.len && !map_get(&index->variables, address); i++)
        index_unit(index, &index->units.items[i]);
    uint64_t found = map_get(&index->variables, address);
    if (found)
        *variable = index->entries.items[found - 1];
    return found != 0;
}
