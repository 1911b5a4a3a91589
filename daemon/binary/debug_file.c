#include "daemon/binary/debug_file.h"

#include "schedules/base/memory.h"

/* The checksum in .gnu_debuglink: CRC-32 as in zlib. */
static uint32_t checksum(struct span contents)
{
    uint32_t table[256];
    for (uint32_t i = 0; i < COUNT_OF(table); i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < contents.len; i++)
        crc = table[(crc ^ contents.bytes[i]) & 0xff] ^ crc >> 8;
    return ~crc;
}

static bool is_same_build(const struct elf_file *debug, struct span build_id, uint32_t crc)
{
    if (!build_id.len)
        return checksum(debug->all) == crc;
    struct span found = elf_file_build_id(debug);
    return found.len == build_id.len && memcmp(found.bytes, build_id.bytes, found.len) == 0;
}

static bool try_path(struct elf_file *debug, const char *path, struct span build_id, uint32_t crc)
{
    struct error ignored;
    if (!elf_file_open(debug, path, &ignored))
        return false;
    /* A link may have the program's own name, and so lead back to the stripped file. */
    bool is_useful = elf_file_section(debug, ".debug_info") || elf_file_section(debug, ".symtab");
    if (is_useful && is_same_build(debug, build_id, crc))
        return true;
    elf_file_close(debug);
    return false;
}

static bool follow_link(struct elf_file *debug, const struct image *image, const char *root,
                        struct span build_id)
{
    const struct elf_file *file = image_file(image);
    struct span link = elf_file_section_bytes(file, elf_file_section(file, ".gnu_debuglink"));
    const char *name = span_string(link, 0);
    uint32_t crc;
    if (!name || link.len < sizeof crc)
        return false;
    memcpy(&crc, link.bytes + link.len - sizeof crc, sizeof crc);
    AUTO_FREE char *folder = realpath(image_path(image), NULL);
    if (!folder)
        return false;
    *strrchr(folder, '/') = '\0';
    AUTO_FREE char *beside = must_format("%s/%s", folder, name);
    AUTO_FREE char *hidden = must_format("%s/.debug/%s", folder, name);
    AUTO_FREE char *central = must_format("%s%s/%s", root, folder, name);
    return try_path(debug, hidden, build_id, crc) || try_path(debug, central, build_id, crc) ||
           try_path(debug, beside, build_id, crc);
}

bool debug_file_open(struct elf_file *debug, const struct image *image, const char *root)
{
    struct span build_id = elf_file_build_id(image_file(image));
    if (build_id.len) {
        AUTO_FREE char *hex = span_hex(build_id);
        AUTO_FREE char *path = must_format("%s/.build-id/%.2s/%s.debug", root, hex, hex + 2);
        if (try_path(debug, path, build_id, 0))
            return true;
    }
    return follow_link(debug, image, root, build_id);
}
