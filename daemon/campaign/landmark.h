/* Labelling a site so that it can be found in another build, and finding it there. A function whose
 * code is unchanged gives the very instruction, with or without symbols. In one that was edited or
 * compiled otherwise, instructions are ranked by their line within the function and by their
 * neighbours' forms. */
#pragma once

#include "daemon/campaign/listing.h"
#include "daemon/patch/catalog.h"
#include "schedules/schedule.h"

#define LANDMARK_MAX_MATCHES 6

struct landmark_match {
    uint64_t offset;
    uint32_t cost; /* how unlike the label it is */
};

typedef VEC(struct landmark_match) landmark_matches;

/* Fills in the empty labels of the sites whose modules are in `catalog`. */
void landmark_label_sites(struct catalog *catalog, struct schedule *schedule);
/* The likeliest instructions of `image`, the best first; perhaps none. `matches` is emptied. */
void landmark_find(const struct site_label *label, struct image *image, struct source_map *map,
                   landmark_matches *matches);
