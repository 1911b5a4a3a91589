#include "daemon/binary/elf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/os.h"
#include "schedules/base/memory.h"

const char *span_string(struct span span, uint64_t offset)
{
    span = span_from(span, offset);
    return span.len && memchr(span.bytes, 0, span.len) ? (const char *)span.bytes : NULL;
}

char *span_hex(struct span span)
{
    static const char digits[] = "0123456789abcdef";
    char *hex = must_alloc(2 * span.len + 1, 1);
    for (size_t i = 0; i < span.len; i++) {
        hex[2 * i] = digits[span.bytes[i] >> 4];
        hex[2 * i + 1] = digits[span.bytes[i] & 15];
    }
    return hex;
}

static const char *machine_name(const Elf64_Ehdr *header)
{
    uint16_t machine = header->e_machine; /* at the same offset in both classes */
    switch (header->e_ident[EI_DATA] == ELFDATA2MSB ? __builtin_bswap16(machine) : machine) {
    case EM_386:
        return "x86";
    case EM_X86_64:
        return "x32";
    case EM_ARM:
        return "ARM";
    case EM_AARCH64:
        return "AArch64";
    case EM_RISCV:
        return "RISC-V";
    case EM_PPC:
    case EM_PPC64:
        return "PowerPC";
    case EM_S390:
        return "s390";
    case EM_MIPS:
        return "MIPS";
    default:
        return "unknown";
    }
}

static bool check_header(struct span all, const char *path, struct error *err)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)all.bytes;
    if (memcmp(all.bytes, ELFMAG, MIN(all.len, SELFMAG)) != 0)
        return fail(err, "%s is not an ELF program", path);
    if (all.len >= sizeof(Elf32_Ehdr) && header->e_ident[EI_CLASS] == ELFCLASS32)
        return fail(err, "%s is a 32-bit program (%s); only x86-64 is supported", path,
                    machine_name(header));
    if (all.len < sizeof *header)
        return fail(err, "%s is truncated: it ends inside its ELF header", path);
    if (header->e_ident[EI_CLASS] != ELFCLASS64)
        return fail(err, "%s is corrupt: its ELF class is unknown", path);
    if (header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_machine != EM_X86_64)
        return fail(err, "%s is for another architecture (%s); only x86-64 is supported", path,
                    machine_name(header));
    if (header->e_type == ET_REL)
        return fail(err, "%s is an object file; link it into a program first", path);
    if (header->e_type == ET_CORE)
        return fail(err, "%s is a core file, not a program", path);
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return fail(err, "%s is neither a program nor a library", path);
    return true;
}

static bool read_program_headers(struct elf_file *file, const char *path, struct error *err)
{
    const Elf64_Ehdr *header = file->header;
    if (!header->e_phnum || header->e_phentsize != sizeof(Elf64_Phdr) || header->e_phoff % 8)
        return fail(err, "%s is corrupt: its program headers are malformed", path);
    struct span table = span_part(file->all, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
    if (!table.len)
        return fail(err, "%s is truncated: it ends before its program headers do", path);
    file->segments = (const Elf64_Phdr *)table.bytes;
    file->segment_count = header->e_phnum;
    return true;
}

static bool read_section_headers(struct elf_file *file, const char *path, struct error *err)
{
    const Elf64_Ehdr *header = file->header;
    /* The kernel runs a program whatever these say, so odd ones count as stripped. */
    if (!header->e_shoff || header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shoff % 8)
        return true;
    struct span table = span_from(file->all, header->e_shoff);
    const Elf64_Shdr *sections = (const Elf64_Shdr *)table.bytes;
    size_t room = table.len / sizeof *sections;
    /* Values too large for the ELF header are kept in section 0; see elf(5). */
    size_t count = header->e_shnum || !room ? header->e_shnum : sections->sh_size;
    if (!room || count > room)
        return fail(err, "%s is truncated: it ends before its section headers do", path);
    file->sections = sections;
    file->section_count = count;
    size_t names = header->e_shstrndx == SHN_XINDEX ? sections->sh_link : header->e_shstrndx;
    if (names < count)
        file->section_names = elf_file_section_bytes(file, &sections[names]);
    return true;
}

static bool map_file(struct elf_file *file, const char *path, struct error *err)
{
    /* O_NONBLOCK, or a named pipe would wait here for a writer. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "cannot open %s", path);
    if (S_ISDIR(status.st_mode))
        return fail(err, "%s is a directory", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, "%s is not a regular file", path);
    if (status.st_size == 0)
        return fail(err, "%s is empty", path);
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return fail_errno(err, "cannot map %s", path);
    file->all = (struct span){ bytes, (size_t)status.st_size };
    file->header = bytes;
    file->fd = TAKE_FD(fd);
    return true;
}

bool elf_file_open(struct elf_file *file, const char *path, struct error *err)
{
    *file = (struct elf_file){ 0 };
    if (map_file(file, path, err) && check_header(file->all, path, err) &&
        read_program_headers(file, path, err) && read_section_headers(file, path, err))
        return true;
    elf_file_close(file);
    return false;
}

void elf_file_close(struct elf_file *file)
{
    if (file->header) {
        munmap((void *)file->all.bytes, file->all.len);
        close(file->fd);
    }
    *file = (struct elf_file){ 0 };
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

struct span elf_file_segment_bytes(const struct elf_file *file, const Elf64_Phdr *segment)
{
    if (!segment)
        return (struct span){ 0 };
    return span_part(file->all, segment->p_offset, segment->p_filesz);
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const char *found = span_string(file->section_names, file->sections[i].sh_name);
        if (found && strcmp(found, name) == 0 && file->sections[i].sh_type != SHT_NOBITS)
            return &file->sections[i];
    }
    return NULL;
}

struct span elf_file_section_bytes(const struct elf_file *file, const Elf64_Shdr *section)
{
    if (!section || section->sh_type == SHT_NOBITS)
        return (struct span){ 0 };
    return span_part(file->all, section->sh_offset, section->sh_size);
}

struct span elf_file_at(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return span_from(elf_file_segment_bytes(file, segment), address - segment->p_vaddr);
    }
    return (struct span){ 0 };
}

uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag)
{
    struct span table =
        span_aligned(elf_file_segment_bytes(file, elf_file_segment(file, PT_DYNAMIC)), 8);
    const Elf64_Dyn *entries = (const Elf64_Dyn *)table.bytes;
    for (size_t i = 0; i < table.len / sizeof *entries && entries[i].d_tag != DT_NULL; i++)
        if (entries[i].d_tag == tag)
            return entries[i].d_un.d_val;
    return 0;
}

static struct span build_id_in(struct span notes, uint64_t alignment)
{
    Elf64_Nhdr note;
    while (notes.len >= sizeof note) {
        memcpy(&note, notes.bytes, sizeof note);
        struct span owner = span_part(notes, sizeof note, note.n_namesz);
        uint64_t value_at = (sizeof note + note.n_namesz + alignment - 1) & -alignment;
        if (note.n_type == NT_GNU_BUILD_ID && owner.len == sizeof ELF_NOTE_GNU &&
            memcmp(owner.bytes, ELF_NOTE_GNU, owner.len) == 0)
            return span_part(notes, value_at, note.n_descsz);
        notes = span_from(notes, (value_at + note.n_descsz + alignment - 1) & -alignment);
    }
    return (struct span){ 0 };
}

struct span elf_file_build_id(const struct elf_file *file)
{
    struct span id = { 0 };
    for (size_t i = 0; i < file->segment_count && !id.len; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_NOTE)
            id = build_id_in(elf_file_segment_bytes(file, segment), segment->p_align == 8 ? 8 : 4);
    }
    if (id.len)
        return id;
    /* The program headers of a separate debug file may describe the original's layout. */
    const Elf64_Shdr *section = elf_file_section(file, ".note.gnu.build-id");
    return build_id_in(elf_file_section_bytes(file, section), 4);
}

const char *elf_file_interpreter(const struct elf_file *file)
{
    return span_string(elf_file_segment_bytes(file, elf_file_segment(file, PT_INTERP)), 0);
}
