#include "daemon/binary/eh_frame.h"

#include <dwarf.h>

/* Reading past the end gives zeros and sets `failed`, so callers check once. */
struct cursor {
    struct span rest;
    uint64_t address;
    bool failed;
};

static struct cursor cursor_at(const struct elf_file *file, uint64_t address)
{
    return (struct cursor){ .rest = elf_file_at(file, address), .address = address };
}

static void skip(struct cursor *c, uint64_t len)
{
    c->failed |= len > c->rest.len;
    c->rest = span_from(c->rest, len);
    c->address += len;
}

static uint64_t read_fixed(struct cursor *c, size_t len)
{
    uint64_t value = 0;
    if (len <= c->rest.len)
        memcpy(&value, c->rest.bytes, len);
    skip(c, len);
    return value;
}

static void skip_leb128(struct cursor *c)
{
    while (read_fixed(c, 1) & 0x80)
        continue;
}

static uint64_t read_number(struct cursor *c, uint8_t encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return read_fixed(c, 8);
    case DW_EH_PE_udata4:
        return read_fixed(c, 4);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)read_fixed(c, 4);
    case DW_EH_PE_udata2:
        return read_fixed(c, 2);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)read_fixed(c, 2);
    default:
        c->failed = true;
        return 0;
    }
}

static uint64_t read_pointer(struct cursor *c, uint8_t encoding)
{
    unsigned relative_to = encoding & 0x70;
    c->failed |= relative_to != DW_EH_PE_pcrel && relative_to != DW_EH_PE_absptr;
    uint64_t base = relative_to == DW_EH_PE_pcrel ? c->address : 0;
    return base + read_number(c, encoding);
}

/* Steps over one record and gives its body. False at the terminator and at the end. */
static bool read_record(struct cursor *c, struct cursor *body)
{
    uint64_t len = read_fixed(c, 4);
    if (len == UINT32_MAX)
        len = read_fixed(c, 8);
    *body = (struct cursor){ .rest = span_part(c->rest, 0, len), .address = c->address };
    skip(c, len);
    return len && !c->failed;
}

/* How the functions that share the CIE at `address` encode their bounds; DW_EH_PE_omit if unknown.
 */
static uint8_t pointer_encoding(const struct elf_file *file, uint64_t address)
{
    struct cursor at = cursor_at(file, address);
    struct cursor cie;
    if (!read_record(&at, &cie) || read_fixed(&cie, 4) != 0)
        return DW_EH_PE_omit;
    skip(&cie, 1); /* version */
    const char *augmentation = span_string(cie.rest, 0);
    if (!augmentation || augmentation[0] != 'z')
        return augmentation && !augmentation[0] ? DW_EH_PE_absptr : DW_EH_PE_omit;
    skip(&cie, strlen(augmentation) + 1);
    /* Code and data alignment, return address column, length of the augmentation data. */
    for (int field = 0; field < 4; field++)
        skip_leb128(&cie);
    uint8_t encoding = DW_EH_PE_absptr;
    for (const char *letter = augmentation + 1; *letter; letter++) {
        if (*letter == 'R')
            encoding = (uint8_t)read_fixed(&cie, 1);
        else if (*letter == 'L')
            skip(&cie, 1);
        else if (*letter == 'P')
            read_number(&cie, (uint8_t)read_fixed(&cie, 1));
    }
    return cie.failed ? DW_EH_PE_omit : encoding;
}

/* False if the record is a CIE, or malformed. */
static bool read_bounds(const struct elf_file *file, struct cursor body, uint64_t *start,
                        uint64_t *end)
{
    uint64_t address = body.address;
    uint64_t back_to_cie = read_fixed(&body, 4);
    if (!back_to_cie)
        return false;
    uint8_t encoding = pointer_encoding(file, address - back_to_cie);
    *start = read_pointer(&body, encoding);
    *end = *start + read_number(&body, encoding);
    return !body.failed && *start < *end;
}

static int compare_entries(const void *left, const void *right)
{
    const struct eh_frame_entry *a = left, *b = right;
    return COMPARE(a->function, b->function);
}

static void build_table(struct eh_frame *index, struct cursor records)
{
    index->base = records.address;
    struct cursor body;
    for (uint64_t at = records.address; read_record(&records, &body); at = records.address) {
        uint64_t start, end;
        if (read_bounds(index->file, body, &start, &end))
            VEC_PUSH(&index->built, (struct eh_frame_entry){ (int32_t)(start - index->base),
                                                             (int32_t)(at - index->base) });
    }
    VEC_SORT(&index->built, compare_entries);
    index->entries = index->built.items;
    index->count = index->built.len;
}

static bool use_header(struct eh_frame *index, uint64_t address)
{
    struct cursor c = cursor_at(index->file, address);
    uint8_t version = (uint8_t)read_fixed(&c, 1);
    uint8_t records_encoding = (uint8_t)read_fixed(&c, 1);
    uint8_t count_encoding = (uint8_t)read_fixed(&c, 1);
    uint8_t table_encoding = (uint8_t)read_fixed(&c, 1);
    uint64_t records = read_pointer(&c, records_encoding);
    if (version != 1 || c.failed)
        return false;
    uint64_t count = read_number(&c, count_encoding);
    struct span table = span_aligned(c.rest, _Alignof(struct eh_frame_entry));
    if (c.failed || table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        count > table.len / sizeof *index->entries) {
        build_table(index, cursor_at(index->file, records));
        return true;
    }
    index->base = address;
    index->entries = (const struct eh_frame_entry *)table.bytes;
    index->count = count;
    return true;
}

/* Nothing points to the tables of a static program without section headers, but they begin with
 * the CIE that every x86-64 assembler writes. */
static void search_segment(struct eh_frame *index, const Elf64_Phdr *segment)
{
    static const uint8_t cie[] = { 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1 };
    struct span all = elf_file_segment_bytes(index->file, segment);
    for (struct span rest = span_from(all, 4); rest.len && !index->count;) {
        const uint8_t *found = memmem(rest.bytes, rest.len, cie, sizeof cie);
        if (!found)
            return;
        uint64_t offset = (uint64_t)(found - all.bytes);
        build_table(index, cursor_at(index->file, segment->p_vaddr + offset - 4));
        rest = span_from(all, offset + sizeof cie);
    }
}

void eh_frame_index(struct eh_frame *index, const struct elf_file *file)
{
    *index = (struct eh_frame){ .file = file };
    const Elf64_Phdr *header = elf_file_segment(file, PT_GNU_EH_FRAME);
    if (header && use_header(index, header->p_vaddr))
        return;
    const Elf64_Shdr *section = elf_file_section(file, ".eh_frame");
    if (section) {
        build_table(index, (struct cursor){ .rest = elf_file_section_bytes(file, section),
                                            .address = section->sh_addr });
    } else if (!file->section_count) {
        for (size_t i = 0; i < file->segment_count; i++)
            if (file->segments[i].p_type == PT_LOAD)
                search_segment(index, &file->segments[i]);
    }
}

void eh_frame_free(struct eh_frame *index)
{
    VEC_FREE(&index->built);
}

bool eh_frame_bounds(const struct eh_frame *index, uint64_t address, uint64_t *start, uint64_t *end)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (index->entries[middle].function <= (int64_t)(address - index->base))
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;
    struct cursor at = cursor_at(index->file, index->base + index->entries[low - 1].record);
    struct cursor body;
    uint64_t from, to;
    if (!read_record(&at, &body) || !read_bounds(index->file, body, &from, &to) || address < from ||
        address >= to)
        return false;
    *start = from;
    *end = to;
    return true;
}
