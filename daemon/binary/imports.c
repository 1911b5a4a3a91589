#include "daemon/binary/imports.h"

#include "daemon/binary/symbol_table.h"
#include "schedules/base/memory.h"

enum { CALL = 0xe8, INDIRECT = 0xff, CALL_THROUGH_RIP = 0x15, JUMP_THROUGH_RIP = 0x25 };
enum { DISPLACEMENT = sizeof(int32_t), USUAL_STUB_SIZE = 16 };

static const char *import_in_table(const struct elf_file *file, int64_t table_tag, int64_t size_tag,
                                   uint64_t slot)
{
    struct span table = span_aligned(span_part(elf_file_at(file, elf_file_dynamic(file, table_tag)),
                                               0, elf_file_dynamic(file, size_tag)),
                                     _Alignof(Elf64_Rela));
    const Elf64_Rela *relocations = (const Elf64_Rela *)table.bytes;
    for (size_t i = 0; i < table.len / sizeof *relocations; i++) {
        if (relocations[i].r_offset != slot)
            continue;
        struct symbol_table symbols = symbol_table_dynamic(file);
        uint64_t index = ELF64_R_SYM(relocations[i].r_info);
        return index && index < symbols.count
                   ? span_string(symbols.names, symbols.symbols[index].st_name)
                   : NULL;
    }
    return NULL;
}

static const char *import_in_slot(const struct elf_file *file, uint64_t slot)
{
    return import_in_table(file, DT_JMPREL, DT_PLTRELSZ, slot)
               ?: import_in_table(file, DT_RELA, DT_RELASZ, slot);
}

static uint64_t target_of(const uint8_t *displacement, uint64_t end)
{
    int32_t distance;
    memcpy(&distance, displacement, sizeof distance);
    return end + (uint64_t)(int64_t)distance;
}

const char *imports_of_stub(const struct elf_file *file, uint64_t address)
{
    static const char *const names[] = { ".plt", ".plt.got", ".plt.sec" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const Elf64_Shdr *section = elf_file_section(file, names[i]);
        if (!section || address - section->sh_addr >= section->sh_size)
            continue;
        uint64_t size = section->sh_entsize ?: USUAL_STUB_SIZE;
        uint64_t start = address - (address - section->sh_addr) % size;
        struct span stub = span_part(elf_file_at(file, start), 0, size);
        /* The jump may follow an endbr64, or have a prefix. */
        for (size_t at = 0; at + 2 + DISPLACEMENT <= stub.len; at++)
            if (stub.bytes[at] == INDIRECT && stub.bytes[at + 1] == JUMP_THROUGH_RIP)
                return import_in_slot(
                    file, target_of(stub.bytes + at + 2, start + at + 2 + DISPLACEMENT));
    }
    return NULL;
}

const char *imports_of_call(const struct elf_file *file, uint64_t end)
{
    struct span code = span_part(elf_file_at(file, end - 2 - DISPLACEMENT), 0, 2 + DISPLACEMENT);
    if (!code.len)
        return NULL;
    uint64_t target = target_of(code.bytes + 2, end);
    if (code.bytes[1] == CALL)
        return imports_of_stub(file, target);
    return code.bytes[0] == INDIRECT && code.bytes[1] == CALL_THROUGH_RIP
               ? import_in_slot(file, target)
               : NULL;
}
