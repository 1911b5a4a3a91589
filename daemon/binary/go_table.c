#include "daemon/binary/go_table.h"

#include "schedules/base/memory.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FLAG_ASSEMBLY 4
#define FUNCTIONS_TO_CHECK 64
#define INT3 0xcc

/* runtime.pcHeader. The last five are offsets from its start. */
struct header {
    uint32_t magic;
    uint8_t padding[2], quantum, pointer_size;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions;
};

/* runtime.functab. One more than there are functions gives the end of the last. */
struct entry {
    uint32_t start, record;
};

/* The part of runtime._func that is the same in every version. */
struct record {
    uint32_t start, name, arguments, defer_return, frame_sizes, files, lines, data_count, unit;
};

static bool copy_out(struct span span, uint64_t offset, void *to, size_t len)
{
    span = span_part(span, offset, len);
    if (span.len)
        memcpy(to, span.bytes, len);
    return span.len > 0;
}

static uint64_t start_of(const struct go_table *table, uint32_t index)
{
    struct entry entry = { 0 };
    copy_out(table->functions, index * sizeof entry, &entry, sizeof entry);
    return table->text + entry.start;
}

/* The linker pads between functions with int3, which tells whether `text` is right. */
static bool fits_code(const struct go_table *table, const struct elf_file *file)
{
    uint32_t checked = MIN(table->count, FUNCTIONS_TO_CHECK), padded = 0;
    for (uint32_t i = 1; i <= checked; i++) {
        struct span before = elf_file_at(file, start_of(table, i) - 1);
        padded += before.len && *before.bytes == INT3;
    }
    return padded > checked / 2;
}

static struct go_table parse(struct span bytes, const struct elf_file *file)
{
    struct header header;
    if (!copy_out(bytes, 0, &header, sizeof header) ||
        (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) || header.quantum != 1 ||
        header.pointer_size != sizeof(uint64_t) ||
        header.function_count >= span_from(bytes, header.functions).len / sizeof(struct entry))
        return (struct go_table){ 0 };
    const Elf64_Shdr *text = elf_file_section(file, ".text");
    struct go_table table = {
        .count = (uint32_t)header.function_count,
        .text = header.text || !text ? header.text : text->sh_addr,
        /* After the record come a first line, since 1.20, and a byte for its kind. */
        .flags_at = sizeof(struct record) + (header.magic == MAGIC_1_20 ? sizeof(uint32_t) : 0) + 1,
        .names = span_from(bytes, header.names),
        .units = span_from(bytes, header.units),
        .files = span_from(bytes, header.files),
        .values = span_from(bytes, header.values),
        .functions = span_from(bytes, header.functions),
    };
    return fits_code(&table, file) ? table : (struct go_table){ 0 };
}

static struct span section_bytes(const struct elf_file *file, const char *name)
{
    const Elf64_Shdr *section = elf_file_section(file, name);
    return section ? elf_file_section_bytes(file, section) : (struct span){ 0 };
}

struct go_table go_table_find(const struct elf_file *file)
{
    struct go_table table = parse(section_bytes(file, ".gopclntab"), file);
    if (!table.count)
        table = parse(section_bytes(file, ".data.rel.ro.gopclntab"), file);
    if (table.count || !elf_file_section(file, ".go.buildinfo"))
        return table;
    /* The system's linker merges the table of a position-independent program into this. */
    struct span merged = section_bytes(file, ".data.rel.ro");
    for (size_t at = 0; !table.count && at < merged.len; at += sizeof(uint64_t))
        table = parse(span_from(merged, at), file);
    return table;
}

bool go_table_covers(const struct go_table *table, uint64_t address)
{
    return table->count && address >= table->text && address < start_of(table, table->count);
}

bool go_table_function(const struct go_table *table, uint32_t index, struct go_function *function)
{
    struct entry entry;
    struct record record;
    uint8_t flags;
    if (!copy_out(table->functions, index * sizeof entry, &entry, sizeof entry) ||
        !copy_out(table->functions, entry.record, &record, sizeof record) ||
        !copy_out(table->functions, (uint64_t)entry.record + table->flags_at, &flags, sizeof flags))
        return false;
    *function = (struct go_function){ .start = table->text + entry.start,
                                      .end = start_of(table, index + 1),
                                      .name = span_string(table->names, record.name),
                                      .is_assembly = flags & FLAG_ASSEMBLY,
                                      .frame_sizes = record.frame_sizes,
                                      .files = record.files,
                                      .lines = record.lines,
                                      .unit = record.unit };
    return function->name && function->start < function->end;
}

bool go_table_function_at(const struct go_table *table, uint64_t address,
                          struct go_function *function)
{
    uint32_t low = 0;
    for (uint32_t high = table->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (start_of(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && go_table_function(table, low - 1, function) && address < function->end;
}

static uint32_t take_varint(struct span *bytes)
{
    uint32_t value = 0;
    for (unsigned shift = 0; bytes->len && shift < 32; shift += 7) {
        uint8_t byte = *bytes->bytes;
        *bytes = span_from(*bytes, 1);
        value |= (uint32_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            break;
    }
    return value;
}

/* A list is pairs of a zigzag change of the value, which starts at -1, and the bytes of code for
 * which it then holds. */
static int32_t value_at(const struct go_table *table, uint32_t list, uint64_t offset)
{
    struct span bytes = list ? span_from(table->values, list) : (struct span){ 0 };
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0; bytes.len;) {
        uint32_t change = take_varint(&bytes);
        if (!change && end)
            break;
        value += (change >> 1) ^ -(change & 1);
        end += take_varint(&bytes);
        if (offset < end)
            return (int32_t)value;
    }
    return -1;
}

int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address)
{
    return value_at(table, function->frame_sizes, address - function->start);
}

const char *go_table_line(const struct go_table *table, const struct go_function *function,
                          uint64_t address, uint32_t *line)
{
    int32_t file = value_at(table, function->files, address - function->start);
    int32_t number = value_at(table, function->lines, address - function->start);
    uint32_t name;
    if (file < 0 || number < 0 ||
        !copy_out(table->units, ((uint64_t)function->unit + (uint64_t)file) * sizeof name, &name,
                  sizeof name))
        return NULL;
    *line = (uint32_t)number;
    return span_string(table->files, name);
}
