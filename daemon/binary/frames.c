#include "daemon/binary/frames.h"

#include <dwarf.h>

#include "daemon/binary/standard_library.h"

enum { DW_AT_DISCRIMINATOR = 0x2136 }; /* DW_AT_GNU_discriminator, which elfutils 0.188 lacks */

char *frames_whole_path(Dwarf_Die *unit, const char *file)
{
    const char *folder = file[0] == '/' ? NULL : die_string(unit, DW_AT_comp_dir);
    /* libdw has already put a relative compile directory in front of the files that are in it. */
    if (folder && folder[0] != '/' && strncmp(file, folder, strlen(folder)) == 0)
        folder = NULL;
    AUTO_FREE char *path = folder ? must_format("%s/%s", folder, file) : must_strdup(file);
    for (char *dot = strstr(path, "/./"); dot; dot = strstr(dot, "/./"))
        memmove(dot, dot + 2, strlen(dot + 2) + 1);
    /* Only the file system can resolve "..", which may follow a symbolic link. */
    char *resolved = path[0] == '/' && strstr(path, "/../") ? realpath(path, NULL) : NULL;
    return resolved ? resolved : TAKE_PTR(path);
}

/* A frame without its function's name yet. */
static struct frame frame_at(Dwarf_Die *unit, const char *file, uint64_t line)
{
    if (!file)
        return (struct frame){ 0 };
    return (struct frame){ .file = frames_whole_path(unit, file), .line = (uint32_t)line };
}

static struct frame frame_of_line_table(Dwarf_Die *unit, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int line;
    if (!row || dwarf_lineno(row, &line) != 0)
        return (struct frame){ 0 };
    return frame_at(unit, dwarf_linesrc(row, NULL, NULL), (uint64_t)line);
}

static struct frame frame_of_call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    uint64_t file, line;
    if (!die_number(inlined, DW_AT_call_file, &file) || dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return (struct frame){ 0 };
    if (!die_number(inlined, DW_AT_call_line, &line))
        line = 0;
    return frame_at(unit, dwarf_filesrc(files, file, NULL, NULL), line);
}

static const char *mangled_name(Dwarf_Die *function)
{
    const char *name = die_string(function, DW_AT_linkage_name);
    if (!name)
        name = die_string(function, DW_AT_MIPS_linkage_name);
    return name && demangle_kind(name) != MANGLING_NONE ? name : NULL;
}

/* Either of `function` and `symbol` may be NULL. Returns the language of the name. */
static enum mangling name_frame(struct frame *frame, const struct module *module,
                                Dwarf_Die *function, const struct symbol *symbol)
{
    const char *name = function ? mangled_name(function) : NULL;
    /* gcc records no linkage name for a function local to its file. In a runtime library the
     * symbol is the public name, and DWARF has the internal one. */
    if (!name && symbol &&
        (demangle_kind(symbol->name) != MANGLING_NONE || image_is_runtime(module->image)))
        name = symbol->name;
    if (!name && function)
        frame->function = must_strdup(die_index_name(module->dies, function));
    if (!name && !frame->function && symbol)
        name = symbol->name;
    if (!name)
        return MANGLING_NONE;
    frame->function = demangle(name);
    return demangle_kind(name);
}

static bool main_has_lines(struct module *module)
{
    struct die_index *dies = module_dies(module);
    Dwarf_Die unit;
    return dies && die_index_unit(dies, image_symbol(module->image, "main"), &unit);
}

/* For code that has neither a line nor a mangled name. */
static bool is_linked_in_runtime(struct module *module, const struct symbol *symbol)
{
    if (symbol && symbol->has_reserved_name)
        return true;
    return image_is_static_program(module->image) &&
           ((symbol && standard_library_owns_c_function(symbol->name)) || main_has_lines(module));
}

static bool is_runtime(const struct frame *frame, struct module *module, enum mangling language,
                       const struct symbol *symbol)
{
    if (image_is_runtime(module->image) || (frame->file && standard_library_owns_file(frame->file)))
        return true;
    /* Rust's paths are certain and its names are not: a program may implement traits for any type.
     */
    if (frame->file && language == MANGLING_RUST)
        return false;
    if (frame->function && standard_library_owns_name(frame->function, language))
        return true;
    return !frame->file && !frame->inlined && language == MANGLING_NONE &&
           is_linked_in_runtime(module, symbol);
}

static void push_frame(call_stack *stack, struct frame frame, struct module *module,
                       Dwarf_Die *function, uint64_t address)
{
    const struct symbol *symbol = frame.inlined ? NULL : module_symbol(module, address);
    enum mangling language = name_frame(&frame, module, function, symbol);
    frame.runtime = frame.function && go_table_covers(image_go_table(module->image), address)
                        ? standard_library_owns_go_frame(frame.function)
                        : is_runtime(&frame, module, language, symbol);
    frame.module = must_strdup(image_name(module->image));
    frame.offset = address;
    VEC_PUSH(stack, frame);
}

/* For a Go program that was stripped. */
static bool push_go_frame(call_stack *stack, struct module *module, uint64_t address)
{
    const struct go_table *table = image_go_table(module->image);
    struct go_function function;
    if (!go_table_function_at(table, address, &function))
        return false;
    struct frame *frame =
        VEC_PUSH(stack, (struct frame){ .function = must_strdup(function.name),
                                        .module = must_strdup(image_name(module->image)),
                                        .offset = address,
                                        .runtime = standard_library_owns_go_frame(function.name) });
    frame->file = must_strdup(go_table_line(table, &function, address, &frame->line));
    return true;
}

static uint32_t number_or_zero(Dwarf_Die *die, unsigned attribute)
{
    uint64_t value;
    return die_number(die, attribute, &value) ? (uint32_t)value : 0;
}

/* gcc may split a function in two and then inline the second part back. That looks like recursion,
 * but for the place of the call, which is the function's own name. */
static bool is_rest_of(Dwarf_Die *inlined, Dwarf_Die *caller)
{
    return die_declaration(*inlined).addr == die_declaration(*caller).addr &&
           number_or_zero(inlined, DW_AT_call_line) == number_or_zero(caller, DW_AT_decl_line) &&
           number_or_zero(inlined, DW_AT_call_column) == number_or_zero(caller, DW_AT_decl_column);
}

void frames_describe(struct module *module, uint64_t address, call_stack *stack)
{
    struct die_index *dies = module_dies(module);
    Dwarf_Die unit, outermost;
    if (!dies || !die_index_unit(dies, address, &unit)) {
        if (!push_go_frame(stack, module, address))
            push_frame(stack, (struct frame){ 0 }, module, NULL, address);
        return;
    }
    AUTO_VEC die_list inlined = { 0 };
    bool has_function = die_index_function(dies, address, &outermost);
    if (has_function)
        die_index_inlined(dies, &outermost, address, &inlined);

    /* The line table places the innermost function, and each inlined call places its caller. */
    struct frame frame = frame_of_line_table(&unit, address);
    for (size_t i = inlined.len; i-- > 0;) {
        if (is_rest_of(&inlined.items[i], i ? &inlined.items[i - 1] : &outermost))
            continue;
        frame.inlined = true;
        push_frame(stack, frame, module, &inlined.items[i], address);
        frame = frame_of_call_site(&unit, &inlined.items[i]);
    }
    push_frame(stack, frame, module, has_function ? &outermost : NULL, address);
}

void frames_list_scopes(struct module *module, uint64_t address, source_scopes *scopes)
{
    struct die_index *dies = module_dies(module);
    Dwarf_Die unit, outermost;
    Dwarf_Line *row;
    if (!dies || !die_index_unit(dies, address, &unit) ||
        !die_index_function(dies, address, &outermost) || !(row = dwarf_getsrc_die(&unit, address)))
        return;
    AUTO_VEC die_list functions = { 0 };
    VEC_PUSH(&functions, outermost);
    die_index_inlined(dies, &outermost, address, &functions);
    const char *producer = die_string(&unit, DW_AT_producer);
    const struct symbol *symbol = module_symbol(module, address);
    for (size_t i = 0; i < functions.len; i++) {
        Dwarf_Die *function = &functions.items[i];
        struct source_scope scope = { .symbol = mangled_name(function),
                                      .function_line = number_or_zero(function, DW_AT_decl_line),
                                      .is_from_llvm = producer && strstr(producer, "clang") };
        if (!scope.symbol && i == 0 && symbol && demangle_kind(symbol->name) != MANGLING_NONE)
            scope.symbol = symbol->name;
        scope.symbol = scope.symbol ?: die_string(function, DW_AT_name);
        if (i + 1 < functions.len) {
            scope.line = number_or_zero(function + 1, DW_AT_call_line);
            scope.discriminator = number_or_zero(function + 1, DW_AT_DISCRIMINATOR);
        } else {
            dwarf_lineno(row, (int *)&scope.line);
            dwarf_linediscriminator(row, &scope.discriminator);
        }
        VEC_PUSH(scopes, scope);
    }
}
