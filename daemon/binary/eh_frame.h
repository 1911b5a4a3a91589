/* Function bounds from the unwind tables, as the Linux Standard Base describes them under
 * "Exception Frames". The linker's search table is used where there is one; otherwise one of the
 * same form is built. */
#pragma once

#include "daemon/binary/elf_file.h"
#include "schedules/base/memory.h"

/* Both are relative to `base`. */
struct eh_frame_entry {
    int32_t function, record;
};

struct eh_frame {
    const struct elf_file *file;
    uint64_t base;
    const struct eh_frame_entry *entries; /* sorted by function */
    size_t count;
    VEC(struct eh_frame_entry) built;
};

/* Missing or malformed tables give an index that finds nothing. */
void eh_frame_index(struct eh_frame *index, const struct elf_file *file);
void eh_frame_free(struct eh_frame *index);
bool eh_frame_bounds(const struct eh_frame *index, uint64_t address, uint64_t *start,
                     uint64_t *end);
