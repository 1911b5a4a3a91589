/* Room beside one module of a live process: a near cache for copies of its routines, and a mirror
 * for the pads of their doors. Both are parts of the commons, so the daemon writes them directly
 * and forks share them. */
#pragma once

#include "daemon/patch/doors.h"

struct commons;
struct task;

struct extent {
    remote_addr start, end;
};

/* Each exec maps this much of the commons, out of the way. Annexes are second mappings of parts of
 * it, which needs no descriptor. */
struct annex_reserve {
    uint64_t offset, used;
};

struct annex {
    struct loaded loaded;
    struct cache cache;
    struct mirror mirror;
    uint64_t place, cache_size, mirror_size; /* in the reserve: the cache, then the mirror */
};

/* At the exec stop of `task`. */
MUST_USE bool annex_reserve(struct annex_reserve *reserve, const struct task *task,
                            struct commons *commons, struct error *err);
/* Maps it into the stopped task's process. NULL if there is no room within reach. */
struct annex *annex_new(struct annex_reserve *reserve, const struct task *task,
                        const struct commons *commons, const struct loaded *loaded);
/* For a process that has loaded the module at the same address as its parent or sibling. */
MUST_USE bool annex_share(const struct annex *annex, const struct task *task);
void annex_free(struct annex *annex);

/* The original address that `address` stands for, or 0. */
remote_addr annex_origin(const struct annex *annex, remote_addr address);
