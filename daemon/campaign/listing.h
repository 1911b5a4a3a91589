/* The instructions of one function, in terms that mostly survive a rebuild: their forms, which
 * leave out addresses and constants, and their places in the source. */
#pragma once

#include "daemon/binary/source_map.h"

/* What an instruction does, as far as a schedule cares. */
enum listing_role {
    ROLE_COMPUTES,
    ROLE_BRANCHES,
    ROLE_USES_STACK,
    ROLE_READS,
    ROLE_WRITES,
    ROLE_UPDATES,
    ROLE_SYNCHRONISES,
    ROLE_CALLS_SYSTEM,
};

#define LISTING_ROLE_BITS 3
#define LISTING_NEARBY_BEFORE 3 /* of the eight forms in `nearby` */

struct listed {
    uint64_t address;
    uint8_t form;         /* its role in the low bits, and a few of its opcode's */
    const char *function; /* the program's own, even where a library's is inlined into it */
    const char *file;
    uint32_t line;
};

struct listing {
    struct source_function function;
    uint64_t code; /* as in struct landmark */
    VEC(struct listed) instructions;
};

/* Strings are lent by `map`. `listing` must be zeroed or in use. */
void listing_make(struct listing *listing, const struct image *image, struct source_map *map,
                  struct source_function function);
void listing_free(struct listing *listing);

uint64_t listing_nearby(const struct listing *listing, size_t index);
/* The lowest line that the listing has of this source function, or 0. */
uint32_t listing_first_line(const struct listing *listing, const char *function);

static inline enum listing_role listing_role_of(uint8_t form)
{
    return form % (1 << LISTING_ROLE_BITS);
}
