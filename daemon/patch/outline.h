/* Where a function's instructions begin, and which of them are known to be jumped to. It is found
 * by decoding straight through the function, so it may miss the targets of jump tables: it guides
 * where patches go, and nothing is wrong if it errs. Addresses are the file's own. */
#pragma once

#include "daemon/binary/image.h"
#include "daemon/patch/decode.h"
#include "schedules/base/memory.h"

struct outline_entry {
    uint64_t address;
    uint8_t length;
    bool is_entered;  /* other than from the instruction before */
    bool is_unusable; /* cannot be moved, or something jumps into the middle of it */
};

typedef VEC(struct outline_entry) outline;

/* Outlines the function around `address` and the padding after it; nothing if it has no unwind
 * table. */
void outline_function(outline *function, struct image *image, uint64_t address);
/* Outlines just a few instructions from `address` on. */
void outline_from(outline *function, struct image *image, uint64_t address);
/* The instruction that `address` is in, or NULL. */
struct outline_entry *outline_find(const outline *function, uint64_t address);

/* The bytes of the file's code at `address`, and how many follow. NULL if it has none there. */
const uint8_t *outline_code_at(const struct image *image, uint64_t address, size_t *len);
