#include "daemon/profile/profile.h"

#include "schedules/base/mix.h"

void profile_free(struct profile *profile)
{
    VEC_FREE(&profile->stacks);
    map_free(&profile->stack_index);
    for (size_t i = 0; i < COUNT_OF(profile->tallies); i++) {
        VEC_FREE(&profile->tallies[i].list);
        map_free(&profile->tallies[i].index);
    }
    *profile = (struct profile){ 0 };
}

/* Two pairs in 2^63 share a key, which is far less than a sample's own error. */
static uint64_t *slot_of_pair(struct map *index, uint64_t first, uint64_t second)
{
    return map_slot(index, mix_in(mix64(first), second) | 1);
}

void profile_add_sample(struct profile *profile, const site_id *frames, size_t depth,
                        struct profile_cost cost)
{
    uint32_t stack = 0;
    while (depth-- > 0) {
        uint64_t *known = slot_of_pair(&profile->stack_index, stack, frames[depth]);
        if (!*known) {
            VEC_PUSH(&profile->stacks,
                     (struct profile_stack){ .site = frames[depth], .caller = stack });
            *known = profile->stacks.len;
        }
        stack = (uint32_t)*known;
    }
    profile_cost_add(&profile->stacks.items[stack - 1].self, cost);
    profile_cost_add(&profile->total, cost);
}

void profile_add_count(struct profile *profile, enum profile_tally_kind kind,
                       struct profile_tally tally)
{
    struct profile_tallies *tallies = &profile->tallies[kind];
    uint64_t *known = slot_of_pair(&tallies->index, tally.from, tally.to);
    if (*known) {
        tallies->list.items[*known - 1].count += tally.count;
        return;
    }
    VEC_PUSH(&tallies->list, tally);
    *known = tallies->list.len;
}
