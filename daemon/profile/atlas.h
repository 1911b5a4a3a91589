/* What the source calls the sites of a profile. Each is looked up once. */
#pragma once

#include "daemon/binary/source_map.h"
#include "daemon/patch/catalog.h"
#include "daemon/profile/profile.h"

struct atlas;

struct spot {
    call_stack frames; /* at least one, innermost first; each has a function's name */
    site_id function;  /* the start of the one that was not inlined */
    /* The same for the parts, clones and overloads of a function, which have one name. Never 0. */
    uint64_t function_key;
};

/* A run of instructions that are all for one place in the source. */
struct piece {
    site_id site;
    uint32_t instructions;
};

typedef VEC(struct piece) piece_list;

/* `catalog` is borrowed. */
struct atlas *atlas_new(struct catalog *catalog);
/* For AUTO(atlas_cleanup). */
void atlas_cleanup(struct atlas **atlas);

/* NULL for a site that is in no module. */
struct image *atlas_image(struct atlas *atlas, site_id site);
struct source_map *atlas_source(struct atlas *atlas, site_id site);
/* A stripped library does much of its work, memcpy()'s for one, in functions with no symbol. This
 * names them after the imports through which they were called. Call it before the first spot. */
void atlas_learn_aliases(struct atlas *atlas, const struct profile *profile);
/* It lives as long as the atlas. */
const struct spot *atlas_spot(struct atlas *atlas, site_id site);
/* Replaces `pieces` by those of a block. Of a function that was never entered it gives only the
 * first, since such functions are most of a large program. */
void atlas_split(struct atlas *atlas, const struct profile_tally *block, piece_list *pieces);

static inline const struct frame *spot_outermost(const struct spot *spot)
{
    return &spot->frames.items[spot->frames.len - 1];
}

/* Folds a string, or NULL, into a key for a map. */
uint64_t atlas_key(uint64_t key, const char *text);
