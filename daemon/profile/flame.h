/* A profile as a tree of function names, with inlined functions as frames of their own: what folded
 * stacks and flame graphs show. */
#pragma once

#include <stdio.h>

#include "daemon/profile/atlas.h"

enum flame_measure {
    FLAME_RUNNING, /* nanoseconds */
    FLAME_BLOCKED,
    FLAME_INSTRUCTIONS, /* counts have no stacks, so a function stands on its file */
};

struct flame_node {
    const char *name;
    const struct frame *frame; /* one with this name; NULL for a file, and for the root */
    uint32_t parent;
    uint32_t depth;
    uint64_t self, total;
    uint64_t left; /* the weight of all that is before it at its depth, gaps included */
};

/* The root is first, each node is followed by its descendants, and siblings are in order of name.
 */
typedef VEC(struct flame_node) flame;

/* `tree` must be empty. Nodes with no weight are left out, but for the root. */
void flame_build(flame *tree, const struct profile *profile, struct atlas *atlas,
                 enum flame_measure measure);
/* Lines of "main;f;g WEIGHT", with the weights divided by `unit`. */
void flame_write_folded(FILE *out, const flame *tree, uint64_t unit);
