/* Which parts of a file's code are a language's runtime that was linked into it, as far as the
 * names of its functions tell. */
#pragma once

#include "daemon/binary/go_table.h"
#include "daemon/binary/image.h"
#include "schedules/base/memory.h"

struct owned_range {
    uint64_t start, end;
    enum code_owner owner;
};

typedef VEC(struct owned_range) ownership;

void ownership_find(ownership *ranges, const struct elf_file *file, const struct go_table *go,
                    bool has_libc);
enum code_owner ownership_at(const ownership *ranges, uint64_t address);
