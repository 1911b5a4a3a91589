/* Telling when a job's program has been rebuilt. */
#pragma once

#include <stdint.h>

#include "schedules/base/error.h"

struct program_file {
    uint64_t status;     /* a digest of what stat() says; 0 if it fails */
    uint64_t changed_ns; /* when that was last seen to change, or 0 if it was long ago */
};

uint64_t program_file_status(const char *path);
/* True if it has changed since the last look. `file` starts zeroed. */
bool program_file_look(struct program_file *file, const char *path);
/* Whether it has been left alone for long enough to be no longer in the writing. */
bool program_file_is_settled(const struct program_file *file);
/* A digest of its bytes, never 0. */
MUST_USE bool program_file_hash(const char *path, uint64_t *hash, struct error *err);
