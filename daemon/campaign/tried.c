#include "daemon/campaign/tried.h"

#include "schedules/base/mix.h"

#define REPEATED_ONE_IN 8

static uint64_t hash_point(uint64_t hash, struct point point)
{
    return mix_in(mix_in(mix_in(hash, point.thread), point.site), point.arrival);
}

uint64_t tried_hash_plan(const struct plan *plan)
{
    uint64_t hash = 0;
    VEC_EACH(slowdown, &plan->slowdowns) {
        hash = hash_point(hash_point(hash_point(hash, slowdown->at), slowdown->other),
                          slowdown->buffered);
        hash = mix_in(mix_in(hash, slowdown->until), slowdown->limit_ns);
    }
    VEC_EACH(site, &plan->checked)
        hash = mix_in(hash, *site);
    return hash;
}

static uint32_t digest_of(const struct tried *tried, const struct plan *plan)
{
    return (uint32_t)mix_in(tried->salt, tried_hash_plan(plan)) | 1;
}

void tried_open(struct tried *tried, const uint32_t *digests, size_t count, uint64_t round)
{
    *tried = (struct tried){ .round = round };
    for (size_t i = count - MIN(count, TRIED_MAX); i < count; i++)
        *map_slot(&tried->earlier, *VEC_PUSH(&tried->digests, digests[i] | 1)) = true;
}

bool tried_skips(const struct tried *tried, const struct plan *plan)
{
    uint32_t digest = digest_of(tried, plan);
    return map_get(&tried->earlier, digest) && mix_in(tried->round, digest) % REPEATED_ONE_IN;
}

void tried_add(struct tried *tried, const struct plan *plan)
{
    uint32_t digest = digest_of(tried, plan);
    if (map_get(&tried->earlier, digest))
        return;
    if (tried->digests.len == TRIED_MAX) {
        tried->digests.len /= 2;
        memcpy(tried->digests.items, tried->digests.items + TRIED_MAX / 2,
               TRIED_MAX / 2 * sizeof digest);
    }
    VEC_PUSH(&tried->digests, digest);
}

void tried_close(struct tried *tried)
{
    map_free(&tried->earlier);
    VEC_FREE(&tried->digests);
}
