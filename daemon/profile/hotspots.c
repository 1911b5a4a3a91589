#include "daemon/profile/hotspots.h"

#include "daemon/binary/image_file.h"
#include "schedules/base/mix.h"

#define HOT_SHARE 0.80
#define COLD_SHARE 0.01

struct table {
    hotspot_list *rows;
    struct map numbers; /* a key to 1 + an index */
};

struct finder {
    struct atlas *atlas;
    struct table functions, lines, waits;
};

/* What a stack has from its callers and callees. */
struct standing {
    const struct spot *spot;
    const struct frame *owner; /* the frame that answers for it in the tables of lines */
    const char *callee;        /* what that one had called */
    site_id owner_site;
    struct profile_cost total;
};

void hotspots_free(struct hotspots *found)
{
    VEC_FREE(&found->functions);
    VEC_FREE(&found->lines);
    VEC_FREE(&found->waits);
}

/* Valid until the next row of that table. */
static struct hotspot *row_of(struct table *table, uint64_t key, struct hotspot fresh)
{
    uint64_t *number = map_slot(&table->numbers, key);
    if (!*number) {
        VEC_PUSH(table->rows, fresh);
        *number = table->rows->len;
    }
    return &table->rows->items[*number - 1];
}

static struct hotspot *function_row(struct finder *finder, const struct spot *spot)
{
    const struct spot *entry = atlas_spot(finder->atlas, spot->function);
    return row_of(&finder->functions, spot->function_key,
                  (struct hotspot){ .frame = spot_outermost(entry), .site = spot->function });
}

static uint64_t line_key(const struct frame *frame)
{
    return atlas_key(frame->line, frame->line ? frame->file : frame->function);
}

static struct hotspot *line_row(struct finder *finder, const struct frame *frame, site_id site)
{
    return row_of(&finder->lines, line_key(frame),
                  (struct hotspot){ .frame = frame, .site = site });
}

/* A line of the program's own is better than its bare code, which is better than a library's. */
static int merit_of(const struct frame *frame)
{
    return !frame ? -1 : frame->runtime ? 0 : frame->line ? 2 : 1;
}

static void inherit(struct standing *standing, site_id site)
{
    for (size_t i = standing->spot->frames.len; i-- > 0;) {
        const struct frame *frame = &standing->spot->frames.items[i];
        if (merit_of(frame) >= merit_of(standing->owner)) {
            standing->owner = frame;
            standing->owner_site = site;
            standing->callee = NULL;
        } else if (!standing->callee) {
            standing->callee = frame->function;
        }
    }
}

static bool is_recursive(const struct profile *profile, const struct standing *standings,
                         size_t index)
{
    for (uint32_t caller = profile->stacks.items[index].caller; caller;
         caller = profile->stacks.items[caller - 1].caller)
        if (standings[caller - 1].spot->function_key == standings[index].spot->function_key)
            return true;
    return false;
}

static void add_to_lines(struct finder *finder, const struct standing *standing,
                         struct profile_cost cost)
{
    const struct frame *owner = standing->owner;
    if (owner->line && (cost.running_ns || cost.blocked_ns)) {
        struct hotspot *line = line_row(finder, owner, standing->owner_site);
        line->total = line->self += cost.running_ns;
        line->samples += cost.samples;
        line->blocked_ns += cost.blocked_ns;
    }
    if (cost.blocked_ns)
        row_of(&finder->waits, atlas_key(line_key(owner), standing->callee),
               (struct hotspot){ owner, standing->callee, .site = standing->owner_site })
            ->blocked_ns += cost.blocked_ns;
}

static void add_stacks(struct finder *finder, const struct profile *profile)
{
    AUTO_FREE struct standing *standings = must_alloc(profile->stacks.len + 1, sizeof *standings);
    for (size_t i = 0; i < profile->stacks.len; i++) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        if (stack->caller)
            standings[i] = standings[stack->caller - 1];
        standings[i].total = stack->self;
        if (stack->site == PROFILE_KERNEL && stack->caller)
            continue;
        standings[i].spot = atlas_spot(finder->atlas, stack->site);
        inherit(&standings[i], stack->site);
    }
    for (size_t i = profile->stacks.len; i-- > 0;) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        if (stack->caller)
            profile_cost_add(&standings[stack->caller - 1].total, standings[i].total);
        add_to_lines(finder, &standings[i], stack->self);
        struct hotspot *function = function_row(finder, standings[i].spot);
        function->self += stack->self.running_ns;
        function->samples += stack->self.samples;
        if (!is_recursive(profile, standings, i)) {
            function->total += standings[i].total.running_ns;
            function->blocked_ns += standings[i].total.blocked_ns;
        }
    }
}

/* Each inlined copy of a line has run as often as its busiest block. `copies` keeps those counts.
 */
static void add_piece(struct finder *finder, struct piece piece, uint64_t count, struct map *copies)
{
    struct standing standing = { .spot = atlas_spot(finder->atlas, piece.site) };
    standing.owner = spot_outermost(standing.spot);
    struct hotspot *function = function_row(finder, standing.spot);
    function->total = function->self += count * piece.instructions;
    inherit(&standing, piece.site);
    if (!standing.owner->line)
        return;
    struct hotspot *line = line_row(finder, standing.owner, piece.site);
    line->total = line->self += count * piece.instructions;
    uint64_t copy = standing.spot->function_key;
    for (const struct frame *frame = standing.owner; frame <= spot_outermost(standing.spot);
         frame++)
        copy = mix_in(copy, line_key(frame));
    uint64_t *most = map_slot(copies, copy | 1);
    line->count += MAX(count, *most) - *most;
    *most = MAX(count, *most);
}

struct bare_function {
    site_id start, end;
};

/* Its start names all its blocks. All zero if they may each have a line. */
static struct bare_function function_without_lines(struct atlas *atlas, site_id site)
{
    struct source_map *source = atlas_source(atlas, site);
    struct source_function function;
    if (!source || source_map_has_lines(source) ||
        image_go_table(atlas_image(atlas, site))->count ||
        !source_map_function_at(source, site_offset(site), &function))
        return (struct bare_function){ 0 };
    return (struct bare_function){ site_make(site_module(site), function.start),
                                   site_make(site_module(site), function.end) };
}

static void add_counts(struct finder *finder, const struct profile *profile)
{
    AUTO_VEC piece_list pieces = { 0 };
    AUTO(map_free) struct map copies = { 0 };
    struct bare_function function = { 0 };
    VEC_EACH(block, &profile->tallies[PROFILE_BLOCK].list) {
        if (block->from < function.start || block->from >= function.end)
            function = function_without_lines(finder->atlas, block->from);
        if (function.start && !block->count && block->from != function.start)
            continue;
        atlas_split(finder->atlas, block, &pieces);
        VEC_EACH(piece, &pieces)
            add_piece(finder, (struct piece){ function.start ?: piece->site, piece->instructions },
                      block->count, &copies);
    }
    VEC_EACH(call, &profile->tallies[PROFILE_CALL].list) {
        const struct spot *callee = atlas_spot(finder->atlas, call->to);
        function_row(finder, callee)->count += call->count;
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct hotspot *a = left, *b = right;
    return COMPARE(b->self, a->self)
               ?: COMPARE(b->total, a->total)
                      ?: COMPARE(b->blocked_ns, a->blocked_ns) ?: COMPARE(a->site, b->site);
}

static void rank(hotspot_list *rows, uint64_t weight)
{
    VEC_SORT(rows, compare_rows);
    double left = 0, before = 0;
    VEC_EACH(row, rows)
        left += (double)row->self;
    VEC_EACH(row, rows) {
        double cold_weight = COLD_SHARE * (double)weight;
        if (left <= cold_weight && (double)row->total <= cold_weight)
            row->heat = HEAT_COLD;
        else if (row->self && before < HOT_SHARE * (before + left))
            row->heat = HEAT_HOT;
        else
            row->heat = HEAT_WARM;
        before += (double)row->self;
        left -= (double)row->self;
    }
}

void hotspots_find(struct hotspots *found, const struct profile *profile, struct atlas *atlas)
{
    struct finder finder = { atlas, .functions.rows = &found->functions,
                             .lines.rows = &found->lines, .waits.rows = &found->waits };
    add_stacks(&finder, profile);
    add_counts(&finder, profile);
    map_free(&finder.functions.numbers);
    map_free(&finder.lines.numbers);
    map_free(&finder.waits.numbers);
    VEC_EACH(function, &found->functions)
        found->weight += function->self;
    found->blocked_ns = profile->total.blocked_ns;
    rank(&found->functions, found->weight);
    rank(&found->lines, found->weight);
    VEC_SORT(&found->waits, compare_rows);
}
