/* A profile summed up by function and by line. Weights are nanoseconds on a processor for samples,
 * and instructions executed for counts. */
#pragma once

#include "daemon/profile/atlas.h"

/* The heaviest rows that together have 80% of the weight are hot. The lightest that together have
 * 1% are cold, unless they call something that is not. */
enum heat { HEAT_COLD, HEAT_WARM, HEAT_HOT };

struct hotspot {
    const struct frame *frame; /* the atlas's; for a function, at its start */
    const char *callee;        /* of a wait: what the line had called, or NULL */
    site_id site;              /* a function's start, or one place in the line */
    uint64_t self;
    uint64_t total; /* with what it called; counts cannot tell, and give `self` */
    uint64_t samples;
    uint64_t blocked_ns; /* with what it called */
    uint64_t count;      /* calls of a function, or executions of a line */
    enum heat heat;
};

typedef VEC(struct hotspot) hotspot_list;

/* Time in the kernel belongs to the function that entered it. A line also has the time of the
 * libraries that it calls, as far as they have no lines of the program's own. */
struct hotspots {
    hotspot_list functions, lines; /* heaviest first */
    hotspot_list waits;            /* longest first */
    uint64_t weight, blocked_ns;
};

/* `found` must be zeroed. */
void hotspots_find(struct hotspots *found, const struct profile *profile, struct atlas *atlas);
void hotspots_free(struct hotspots *found);
