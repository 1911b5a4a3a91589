/* The directed plans that earlier searches of this build have run and seen pass. Directed aims come
 * in the same order whatever the seed, so without this every resumed search would begin them again.
 */
#pragma once

#include "schedules/base/map.h"
#include "schedules/schedule.h"

#define TRIED_MAX 8192

typedef VEC(uint32_t) tried_list;

struct tried {
    uint64_t salt;  /* of all but the plan that decides how a run ends */
    uint64_t round; /* of this search */
    struct map earlier;
    tried_list digests; /* oldest first, this search's included */
};

/* `tried` is overwritten. */
void tried_open(struct tried *tried, const uint32_t *digests, size_t count, uint64_t round);
/* Whether to leave the plan out. A few are run again each round, since others build on them. */
bool tried_skips(const struct tried *tried, const struct plan *plan);
void tried_add(struct tried *tried, const struct plan *plan);
void tried_close(struct tried *tried);

uint64_t tried_hash_plan(const struct plan *plan);
