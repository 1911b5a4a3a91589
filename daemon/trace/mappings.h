/* A process's mappings, from /proc/PID/maps. */
#pragma once

#include "daemon/trace/tracee.h"
#include "schedules/base/memory.h"

struct mapping {
    remote_addr start, end;
    bool is_readable, is_shared, is_private_writable, is_shared_writable, is_executable;
    uint64_t file_offset;
    const char *path; /* empty if it is anonymous */
};

struct mappings {
    VEC(char) text;
    VEC(struct mapping) list; /* by address */
};

/* Reuses the storage of `mappings`, which must be zeroed or in use. */
MUST_USE bool mappings_read(struct mappings *mappings, const struct tracee *tracee,
                            struct error *err);
const struct mapping *mappings_find(const struct mappings *mappings, remote_addr address);
void mappings_free(struct mappings *mappings);
