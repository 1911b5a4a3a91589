#include "daemon/campaign/landmark.h"

#include "daemon/binary/demangle.h"

enum cost {
    COST_OTHER_SYMBOL = 4, /* inlined elsewhere, or a twin with the same code */
    COST_CHANGED_CODE = 16,
    COST_PER_NEIGHBOUR = 3,
    COST_PER_LINE = 6,
    COST_OTHER_ROLE = 20,
    COST_IN_VAIN = 100,
};

#define MAX_LINES_COUNTED 6
#define MIN_NEIGHBOURS_WITHOUT_LINES 4

static void label_site(struct site_label *label, const struct listing *listing, size_t index)
{
    const struct listed *listed = &listing->instructions.items[index];
    label->function = must_strdup(listed->function);
    label->file = must_strdup(listed->file);
    label->line = listed->line;
    label->landmark = (struct landmark){
        .symbol = must_strdup(listing->function.symbol),
        .first_line = listing_first_line(listing, listed->function),
        .index = (uint32_t)index,
        .size = (uint32_t)(listing->function.end - listing->function.start),
        .code = listing->code,
        .nearby = listing_nearby(listing, index),
    };
}

static void label_module(struct schedule *schedule, uint32_t index, struct image *image)
{
    struct source_map *map = source_map_new(image);
    AUTO(listing_free) struct listing listing = { 0 };
    VEC_EACH(label, &schedule->labels) {
        uint64_t offset = site_offset(label->site);
        struct source_function function;
        if (site_module(label->site) != index || !source_map_function_at(map, offset, &function))
            continue;
        if (function.start != listing.function.start || !listing.instructions.len)
            listing_make(&listing, image, map, function);
        /* A site may be in mid-instruction, where glibc jumps over a lock prefix. */
        size_t after = listing.instructions.len;
        while (after > 0 && listing.instructions.items[after - 1].address > offset)
            after--;
        if (after)
            label_site(label, &listing, after - 1);
    }
    source_map_free(map);
}

void landmark_label_sites(struct catalog *catalog, struct schedule *schedule)
{
    for (uint32_t i = 0; i < schedule->modules.len; i++) {
        const struct module *module =
            catalog_find(catalog, catalog_intern(catalog, &schedule->modules.items[i]));
        if (module)
            label_module(schedule, i, module->image);
    }
}

static void list_functions_of_size(struct image *image, uint64_t size, source_functions *functions)
{
    const struct image_segment *segment;
    for (unsigned i = 0; (segment = image_segment(image, i)); i++) {
        uint64_t limit = segment->executable ? segment->address + segment->file_size : 0;
        for (uint64_t at = segment->address, start, end; at < limit; at++) {
            if (!image_function_bounds(image, at, &start, &end))
                continue;
            if (end - start == size)
                VEC_PUSH(functions, (struct source_function){ start, end, NULL });
            at = MAX(at, end - 1);
        }
    }
}

static int compare_functions(const void *left, const void *right)
{
    const struct source_function *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

/* With `line` 0, those that have any of the file's code. */
static void list_functions_at_line(const char *file, uint32_t line, struct source_map *map,
                                   source_functions *functions)
{
    AUTO_VEC source_rows rows = { 0 };
    struct source_function function = { 0 };
    if (file)
        source_map_rows_of_line(map, basename(file), line, &rows);
    VEC_EACH(row, &rows)
        if ((row->start < function.start || row->start >= function.end) &&
            source_map_function_at(map, row->start, &function))
            VEC_PUSH(functions, function);
}

static void list_likely_functions(const struct site_label *label, struct image *image,
                                  struct source_map *map, source_functions *functions)
{
    const struct landmark *landmark = &label->landmark;
    /* The readable name outlasts a clone's suffix and the hash in a Rust symbol. */
    AUTO_FREE char *readable = landmark->symbol ? demangle(landmark->symbol) : NULL;
    if (readable)
        source_map_functions_named(map, readable, functions);
    if (label->function && (!readable || strcmp(readable, label->function) != 0))
        source_map_functions_named(map, label->function, functions);
    if (!functions->len && landmark->size)
        list_functions_of_size(image, landmark->size, functions);
    if (label->line)
        list_functions_at_line(label->file, label->line, map, functions);
}

static uint32_t count_same_bytes(uint64_t a, uint64_t b)
{
    uint32_t same = 0;
    for (size_t i = 0; i < sizeof a; i++)
        same += (uint8_t)((a ^ b) >> 8 * i) == 0;
    return same;
}

/* The line of the label's function at this instruction, or UINT32_MAX if it is another's. */
static uint32_t line_in_function(const struct site_label *label, struct source_map *map,
                                 const struct listed *listed)
{
    if (!label->function || !listed->function)
        return UINT32_MAX;
    if (strcmp(label->function, listed->function) == 0)
        return listed->line;
    /* A label with no landmark may name a library function that was inlined. */
    const struct frame *inner =
        label->landmark.size ? NULL : source_map_frames(map, listed->address)->items;
    return inner && inner->function && strcmp(label->function, inner->function) == 0 ? inner->line
                                                                                     : UINT32_MAX;
}

/* `expected` is the label's line, moved as far as the start of its function has; or 0. */
static uint32_t cost_in_changed_code(const struct site_label *label, const struct listing *listing,
                                     size_t index, uint32_t line, uint32_t expected)
{
    const struct landmark *landmark = &label->landmark;
    enum listing_role role = listing_role_of(listing->instructions.items[index].form);
    bool has_role =
        landmark->size
            ? role == listing_role_of((uint8_t)(landmark->nearby >> 8 * LISTING_NEARBY_BEFORE))
            : role >= ROLE_READS;
    uint32_t neighbours = count_same_bytes(landmark->nearby, listing_nearby(listing, index));
    bool has_lines = line && expected;
    uint32_t away = has_lines ? MAX(line, expected) - MIN(line, expected) : 0;
    if (has_lines ? !has_role && (away || role < ROLE_READS)
                  : !has_role || (landmark->size && neighbours < MIN_NEIGHBOURS_WITHOUT_LINES &&
                                  role < ROLE_SYNCHRONISES))
        return COST_IN_VAIN;
    if (!landmark->size)
        return MIN(COST_CHANGED_CODE + away, COST_IN_VAIN - 1);
    return COST_CHANGED_CODE +
           COST_PER_NEIGHBOUR * ((uint32_t)sizeof landmark->nearby - neighbours) +
           COST_PER_LINE * MIN(away, MAX_LINES_COUNTED) + (has_role ? 0 : COST_OTHER_ROLE);
}

static void match_in_function(const struct site_label *label, struct source_map *map,
                              const struct listing *listing, landmark_matches *matches)
{
    const struct landmark *landmark = &label->landmark;
    const char *symbol = listing->function.symbol;
    uint32_t base =
        symbol && landmark->symbol && strcmp(symbol, landmark->symbol) == 0 ? 0 : COST_OTHER_SYMBOL;
    if (landmark->size && listing->code == landmark->code &&
        landmark->index < listing->instructions.len) {
        VEC_PUSH(matches, (struct landmark_match){
                              listing->instructions.items[landmark->index].address, base });
        return;
    }
    uint32_t first_line = listing_first_line(listing, label->function), expected = label->line;
    if (expected && first_line && landmark->first_line)
        expected += first_line - landmark->first_line;
    for (size_t i = 0; i < listing->instructions.len; i++) {
        const struct listed *listed = &listing->instructions.items[i];
        uint32_t line = line_in_function(label, map, listed);
        uint32_t cost = line == UINT32_MAX
                            ? COST_IN_VAIN
                            : cost_in_changed_code(label, listing, i, line, expected);
        if (cost < COST_IN_VAIN)
            VEC_PUSH(matches, (struct landmark_match){ listed->address, base + cost });
    }
}

static int compare_matches(const void *left, const void *right, void *old_offset)
{
    const struct landmark_match *a = left, *b = right;
    int64_t from = (int64_t) * (const uint64_t *)old_offset;
    return COMPARE(a->cost, b->cost)
               ?: COMPARE(labs((int64_t)a->offset - from), labs((int64_t)b->offset - from));
}

static void match_in_functions(const struct site_label *label, const struct image *image,
                               struct source_map *map, source_functions *functions,
                               landmark_matches *matches)
{
    AUTO(listing_free) struct listing listing = { 0 };
    VEC_SORT(functions, compare_functions);
    VEC_EACH(function, functions) {
        if (function > functions->items && function[-1].start == function->start)
            continue;
        listing_make(&listing, image, map, *function);
        match_in_function(label, map, &listing, matches);
    }
    functions->len = 0;
}

void landmark_find(const struct site_label *label, struct image *image, struct source_map *map,
                   landmark_matches *matches)
{
    AUTO_VEC source_functions functions = { 0 };
    uint64_t old_offset = site_offset(label->site);
    matches->len = 0;
    list_likely_functions(label, image, map, &functions);
    match_in_functions(label, image, map, &functions, matches);
    /* It may have moved, and be inlined into another function than before. */
    if (!matches->len) {
        list_functions_at_line(label->file, 0, map, &functions);
        match_in_functions(label, image, map, &functions, matches);
    }
    if (matches->len)
        qsort_r(matches->items, matches->len, sizeof *matches->items, compare_matches, &old_offset);
    /* The very instruction, in the very function, leaves no doubt. */
    matches->len =
        MIN(matches->len, matches->len && !matches->items[0].cost ? 1 : LANDMARK_MAX_MATCHES);
}
