#include "daemon/binary/variable.h"

#include <ctype.h>
#include <dwarf.h>
#include <inttypes.h>

#include "daemon/binary/standard_library.h"

/* A part of a variable that holds the whole access. */
struct part {
    char *name;
    Dwarf_Die type;
    uint64_t offset, size; /* of the access, within the part */
    /* From the start of what `name` names. Base classes and anonymous members add no name. */
    uint64_t named_offset;
};

/* Takes ownership of `suffix`. */
static void extend_name(struct part *part, char *suffix)
{
    char *longer = must_format("%s%s", part->name, suffix);
    free(part->name);
    free(suffix);
    part->name = longer;
}

/* The type of `die` without typedefs and qualifiers. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    if (!die_follow(die, DW_AT_type, type) || dwarf_peel_type(type, type) != 0)
        return false;
    /* With -fdebug-types-section this may be a stub for the definition. */
    die_follow(type, DW_AT_signature, type);
    return true;
}

static bool holds(uint64_t start, uint64_t len, const struct part *part)
{
    uint64_t offset = part->offset - start;
    return part->offset >= start && offset < len && part->size <= len - offset;
}

/* 0 if unknown, as for a flexible array member. */
static uint64_t dimension_length(Dwarf_Die *subrange)
{
    uint64_t bound;
    if (die_number(subrange, DW_AT_count, &bound))
        return bound;
    return die_number(subrange, DW_AT_upper_bound, &bound) ? bound + 1 : 0;
}

static bool enter_element(struct part *part)
{
    Dwarf_Die element;
    Dwarf_Word element_size;
    if (!type_of(&part->type, &element) || dwarf_aggregate_size(&element, &element_size) != 0)
        return false;
    AUTO_VEC VEC(uint64_t) lengths = { 0 };
    DIE_EACH_CHILD(child, &part->type) {
        if (dwarf_tag(&child) == DW_TAG_subrange_type)
            VEC_PUSH(&lengths, dimension_length(&child));
    }
    for (size_t dimension = 0; dimension < lengths.len; dimension++) {
        uint64_t stride = element_size;
        for (size_t inner = dimension + 1; inner < lengths.len; inner++)
            stride *= lengths.items[inner];
        if (!stride || !holds(part->offset / stride * stride, stride, part))
            return false;
        extend_name(part, must_format("[%" PRIu64 "]", part->offset / stride));
        part->named_offset = part->offset %= stride;
    }
    part->type = element;
    return true;
}

struct member {
    const char *name; /* NULL for a base class, or an anonymous struct or union */
    Dwarf_Die type;
    uint64_t start, len;
};

static bool read_member(Dwarf_Die *die, struct member *member)
{
    int tag = dwarf_tag(die);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(die, DW_AT_declaration) || dwarf_hasattr(die, DW_AT_artificial) ||
        dwarf_hasattr(die, DW_AT_bit_size) || !type_of(die, &member->type))
        return false;
    member->name = die_string(die, DW_AT_name);
    member->start = 0;
    /* The place of a virtual base is an expression, and known only at run time. */
    if (dwarf_hasattr(die, DW_AT_data_member_location) &&
        !die_number(die, DW_AT_data_member_location, &member->start))
        return false;
    return dwarf_aggregate_size(&member->type, &member->len) == 0;
}

/* False if no member holds the access, or if several members of a union do. */
static bool find_member(struct part *part, struct member *found)
{
    unsigned count = 0;
    DIE_EACH_CHILD(child, &part->type) {
        struct member member;
        if (!read_member(&child, &member) || !holds(member.start, member.len, part))
            continue;
        /* Members may overlap the bases listed before them: empty ones, and tail padding. */
        if (!count++ || member.name || member.len > found->len)
            *found = member;
    }
    return count == 1 || (count > 1 && dwarf_tag(&part->type) != DW_TAG_union_type);
}

static bool is_library_type(Dwarf_Die *type)
{
    const char *file = die_source_file(type);
    if (file)
        return standard_library_owns_file(file);
    AUTO_FREE char *name = die_qualified_name(type);
    return name &&
           standard_library_owns_name(name, die_is_rust(type) ? MANGLING_RUST : MANGLING_CXX);
}

/* In libstdc++ and libc++. A std::array is indexed like the array inside it. */
static bool is_std_array_storage(const char *member)
{
    return member && (strcmp(member, "_M_elems") == 0 || strcmp(member, "__elems_") == 0);
}

/* Rust calls the fields of a tuple "__0", "__1" and so on. */
static const char *source_name(const char *member)
{
    bool is_tuple_field =
        member && strncmp(member, "__", 2) == 0 && isdigit((unsigned char)member[2]);
    return is_tuple_field ? member + 2 : member;
}

static bool enter_member(struct part *part)
{
    struct member member = { 0 };
    bool found = find_member(part, &member);
    bool is_std_array = found && is_std_array_storage(member.name);
    const char *name = found && !is_std_array ? source_name(member.name) : NULL;
    if (!is_std_array &&
        (is_library_type(&part->type) || (name && standard_library_reserves(name)))) {
        /* A mutex has one name, whichever of its words is touched. */
        part->named_offset -= part->offset;
        return false;
    }
    if (!found)
        return false;
    part->type = member.type;
    part->offset -= member.start;
    if (name) {
        extend_name(part, must_format(".%s", name));
        part->named_offset = part->offset;
    }
    return true;
}

static bool narrow(struct part *part)
{
    switch (dwarf_tag(&part->type)) {
    case DW_TAG_array_type:
        return enter_element(part);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return enter_member(part);
    default:
        return false;
    }
}

char *variable_describe(struct module *module, uint64_t address, size_t size)
{
    const struct symbol *symbol = module_symbol(module, address);
    if (!symbol || symbol->is_function)
        return NULL;
    struct die_index *dies = module_dies(module);
    Dwarf_Die variable;
    bool is_described = dies && die_index_variable(dies, symbol->address, &variable);
    /* clang's symbol for a C function's static is "function.name", which would read as a member. */
    const char *plain = is_described && demangle_kind(symbol->name) == MANGLING_NONE
                            ? die_string(&variable, DW_AT_name)
                            : NULL;
    struct part part = {
        .name = plain ? must_strdup(plain) : demangle(symbol->name),
        .offset = address - symbol->address,
        .size = MAX(size, 1),
        .named_offset = address - symbol->address,
    };
    if (is_described && type_of(&variable, &part.type))
        for (int depth = 0; depth < DIE_DEPTH_MAX && narrow(&part); depth++)
            continue;
    if (part.named_offset)
        extend_name(&part, must_format("+%" PRIu64, part.named_offset));
    return part.name;
}
