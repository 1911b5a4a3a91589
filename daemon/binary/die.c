#include "daemon/binary/die.h"

#include <dwarf.h>

#include "schedules/base/memory.h"

const char *die_string(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &found));
}

bool die_number(Dwarf_Die *die, unsigned attribute, uint64_t *value)
{
    Dwarf_Attribute found;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), value) == 0;
}

bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target)
{
    Dwarf_Attribute found;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), target) != NULL;
}

Dwarf_Die die_declaration(Dwarf_Die die)
{
    for (int hops = 0; hops < DIE_DEPTH_MAX; hops++)
        if (!die_follow(&die, DW_AT_abstract_origin, &die) &&
            !die_follow(&die, DW_AT_specification, &die))
            break;
    return die;
}

/* Entries have no link to their parent, but they are stored in tree order. This steps from `scope`
 * to its child that is, or contains, the entry at `offset`. */
static bool step_towards(Dwarf_Die *scope, Dwarf_Off offset)
{
    bool stepped = false;
    DIE_EACH_CHILD(child, scope) {
        if (dwarf_dieoffset(&child) > offset)
            break;
        *scope = child;
        stepped = true;
    }
    return stepped;
}

static const char *scope_name(Dwarf_Die *scope)
{
    const char *name = die_string(scope, DW_AT_name);
    if (name || dwarf_tag(scope) == DW_TAG_lexical_block)
        return name;
    return dwarf_tag(scope) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
}

char *die_qualified_name(Dwarf_Die *die)
{
    Dwarf_Die declaration = die_declaration(*die);
    Dwarf_Off offset = dwarf_dieoffset(&declaration);
    const char *own_name = die_string(die, DW_AT_name);
    Dwarf_Die scope;
    if (!own_name || !dwarf_diecu(&declaration, &scope, NULL, NULL))
        return must_strdup(own_name);
    AUTO_FREE char *prefix = must_strdup("");
    while (step_towards(&scope, offset) && dwarf_dieoffset(&scope) != offset) {
        const char *name = scope_name(&scope);
        if (!name)
            continue;
        AUTO_FREE char *outer = prefix;
        prefix = must_format("%s%s::", outer, name);
    }
    return must_format("%s%s", prefix, own_name);
}

/* dwarf_decl_file() fails an assertion on split DWARF in elfutils 0.188. */
const char *die_source_file(Dwarf_Die *die)
{
    Dwarf_Attribute found;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &found), &index) != 0 ||
        !dwarf_cu_die(found.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, index, NULL, NULL);
}

bool die_is_rust(Dwarf_Die *die)
{
    Dwarf_Die unit;
    return dwarf_diecu(die, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Rust;
}
