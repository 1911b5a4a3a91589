/* Choosing the bytes that a site's patch replaces. Half of all instructions are too short for a
 * jump, so the window takes in their neighbours, as long as nothing is known to jump between them.
 */
#pragma once

#include "daemon/patch/outline.h"
#include "schedules/base/map.h"

#define WINDOW_JUMP_SIZE 5

/* In the file's addresses. `end` is 0 if the site cannot be patched at all. */
struct window {
    uint64_t site, start, end;
    bool jumps; /* else it is just the site's instruction, and traps */
};

/* The outlines of one module's functions, made as they are needed. */
struct windows {
    VEC(outline) functions;
    struct map by_start; /* 1 + index */
};

struct window windows_choose(struct windows *windows, struct image *image, uint64_t site);
void windows_free(struct windows *windows);
