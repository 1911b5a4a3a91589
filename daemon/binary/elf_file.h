/* A mapped x86-64 ELF file, with every access checked against its size. It reads the tables in
 * place, which libelf cannot promise to do for several threads at once. Nothing changes after
 * opening. */
#pragma once

#include <elf.h>
#include <stddef.h>
#include <stdint.h>

#include "schedules/base/error.h"

/* A part of the file. What is absent or out of bounds is empty. */
struct span {
    const uint8_t *bytes;
    size_t len;
};

struct elf_file {
    int fd;
    struct span all;
    const Elf64_Ehdr *header;
    const Elf64_Phdr *segments;
    const Elf64_Shdr *sections;
    size_t segment_count, section_count;
    struct span section_names;
};

static inline struct span span_from(struct span span, uint64_t offset)
{
    if (offset >= span.len)
        return (struct span){ 0 };
    return (struct span){ span.bytes + offset, span.len - offset };
}

static inline struct span span_part(struct span span, uint64_t offset, uint64_t len)
{
    span = span_from(span, offset);
    return len && len <= span.len ? (struct span){ span.bytes, len } : (struct span){ 0 };
}

/* Empty unless `span` may be read as an array of a type with this alignment. */
static inline struct span span_aligned(struct span span, size_t alignment)
{
    return (uintptr_t)span.bytes % alignment ? (struct span){ 0 } : span;
}

/* NULL unless a terminated string starts at `offset`. */
const char *span_string(struct span span, uint64_t offset);
/* The caller frees it. */
char *span_hex(struct span span);

/* Checks the header and that both header tables are whole. Accepts separate debug files. */
MUST_USE bool elf_file_open(struct elf_file *file, const char *path, struct error *err);
/* Does nothing to a file that is all zero or failed to open. */
void elf_file_close(struct elf_file *file);

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
struct span elf_file_segment_bytes(const struct elf_file *file, const Elf64_Phdr *segment);
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
struct span elf_file_section_bytes(const struct elf_file *file, const Elf64_Shdr *section);
/* From `address` to the end of the segment that loads it. */
struct span elf_file_at(const struct elf_file *file, uint64_t address);
/* The value of an entry of the dynamic section, or 0. */
uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag);
struct span elf_file_build_id(const struct elf_file *file);
/* The loader that the file asks for, or NULL. */
const char *elf_file_interpreter(const struct elf_file *file);
