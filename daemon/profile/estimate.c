#include "daemon/profile/estimate.h"

#include "daemon/patch/outline.h"

struct estimator {
    struct profile *counts;
    struct atlas *atlas;
    struct map time_at;    /* nanoseconds by site, the kernel's left out */
    struct map time_under; /* nanoseconds in what each site called */
    struct map block_at;   /* the count of a call's block, by the call's last byte */
    struct map is_done;    /* by function */
};

static bool ends_block(struct image *image, const struct outline_entry *entry)
{
    size_t len;
    struct insn insn;
    const uint8_t *code = outline_code_at(image, entry->address, &len);
    return !code || !decode_outline(code, len, entry->address, &insn) ||
           (insn.flow != FLOW_NEXT && insn.flow != FLOW_CALL && insn.flow != FLOW_INDIRECT_CALL);
}

/* As if an instruction took a nanosecond. */
static void add_block(struct estimator *estimator, uint32_t module,
                      const struct outline_entry *first, const struct outline_entry *last)
{
    uint64_t time_ns = 0, has_called = 0;
    for (const struct outline_entry *entry = first; entry <= last; entry++) {
        site_id site = site_make(module, entry->address);
        time_ns += map_get(&estimator->time_at, site);
        has_called |= map_get(&estimator->time_under, site + entry->length - 1);
    }
    uint64_t count = MAX(time_ns / (uint64_t)(last - first + 1), has_called ? 1U : 0U);
    profile_add_count(estimator->counts, PROFILE_BLOCK,
                      (struct profile_tally){ site_make(module, first->address),
                                              site_make(module, last->address + last->length),
                                              count });
    for (const struct outline_entry *entry = first; has_called && entry <= last; entry++)
        *map_slot(&estimator->block_at, site_make(module, entry->address + entry->length - 1)) =
            count;
}

static void add_function(struct estimator *estimator, site_id site)
{
    struct source_map *source = atlas_source(estimator->atlas, site);
    struct image *image = atlas_image(estimator->atlas, site);
    if (!source || image_is_runtime(image) || !source_map_has_lines(source) ||
        (*map_slot(&estimator->is_done, atlas_spot(estimator->atlas, site)->function))++)
        return;
    AUTO_VEC outline function = { 0 };
    outline_function(&function, image, site_offset(site));
    const struct outline_entry *first = function.items;
    VEC_EACH(entry, &function) {
        if (entry + 1 == function.items + function.len || entry[1].is_entered ||
            ends_block(image, entry)) {
            add_block(estimator, site_module(site), first, entry);
            first = entry + 1;
        }
    }
}

static void add_call(struct estimator *estimator, site_id from, site_id into, uint64_t time_ns)
{
    uint64_t count = map_get(&estimator->block_at, from);
    if (!count || !time_ns)
        return;
    double share = (double)time_ns / (double)map_get(&estimator->time_under, from);
    profile_add_count(estimator->counts, PROFILE_CALL,
                      (struct profile_tally){ from, atlas_spot(estimator->atlas, into)->function,
                                              (uint64_t)(share * (double)count + 0.5) });
}

void estimate_counts(struct profile *counts, const struct profile *samples, struct atlas *atlas)
{
    struct estimator estimator = { .counts = counts, .atlas = atlas };
    const struct profile_stack *stacks = samples->stacks.items;
    AUTO_FREE uint64_t *totals = must_alloc(samples->stacks.len + 1, sizeof *totals);
    for (size_t i = samples->stacks.len; i-- > 0;) {
        totals[stacks[i].caller] += totals[i + 1] += stacks[i].self.running_ns;
        *map_slot(&estimator.time_at, stacks[i].site) += stacks[i].self.running_ns;
        if (stacks[i].caller && profile_is_in_module(stacks[i].site))
            *map_slot(&estimator.time_under, stacks[stacks[i].caller - 1].site) += totals[i + 1];
    }
    for (size_t i = 0; i < samples->stacks.len; i++)
        if (totals[i + 1])
            add_function(&estimator, stacks[i].site);
    for (size_t i = 0; i < samples->stacks.len; i++)
        if (stacks[i].caller && profile_is_in_module(stacks[i].site))
            add_call(&estimator, stacks[stacks[i].caller - 1].site, stacks[i].site, totals[i + 1]);
    map_free(&estimator.time_at);
    map_free(&estimator.time_under);
    map_free(&estimator.block_at);
    map_free(&estimator.is_done);
}
