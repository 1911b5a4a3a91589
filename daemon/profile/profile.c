#include "daemon/profile/profile.h"

#include "schedules/base/mix.h"

#define SHORTENED_DEPTH 3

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
static uint64_t key_of_pair(uint64_t first, uint64_t second)
{
    return mix_in(mix64(first), second) | 1;
}

/* 1 + its index; or 0 if it is new, and there are `most` already. */
static uint32_t find_stack(struct profile *profile, const site_id *frames, size_t depth,
                           size_t most)
{
    uint32_t stack = 0;
    while (depth-- > 0) {
        uint64_t key = key_of_pair(stack, frames[depth]);
        uint32_t caller = stack;
        if ((stack = (uint32_t)map_get(&profile->stack_index, key)))
            continue;
        if (profile->stacks.len >= most)
            return 0;
        VEC_PUSH(&profile->stacks,
                 (struct profile_stack){ .site = frames[depth], .caller = caller });
        *map_slot(&profile->stack_index, key) = stack = (uint32_t)profile->stacks.len;
    }
    return stack;
}

void profile_add_sample(struct profile *profile, const site_id *frames, size_t depth,
                        struct profile_cost cost)
{
    uint32_t stack = find_stack(profile, frames, depth, PROFILE_MAX_STACKS);
    if (!stack) {
        site_id shortened[SHORTENED_DEPTH + 1];
        depth = MIN(depth, SHORTENED_DEPTH);
        memcpy(shortened, frames, depth * sizeof *frames);
        shortened[depth] = PROFILE_TRUNCATED;
        stack = find_stack(profile, shortened, depth + 1, UINT32_MAX);
    }
    profile_cost_add(&profile->stacks.items[stack - 1].self, cost);
    profile_cost_add(&profile->total, cost);
}

void profile_add_count(struct profile *profile, enum profile_tally_kind kind,
                       struct profile_tally tally)
{
    struct profile_tallies *tallies = &profile->tallies[kind];
    uint64_t *known = map_slot(&tallies->index, key_of_pair(tally.from, tally.to));
    if (*known) {
        tallies->list.items[*known - 1].count += tally.count;
        return;
    }
    VEC_PUSH(&tallies->list, tally);
    *known = tallies->list.len;
}
