#include "daemon/profile/llvm_profile.h"

#include <ctype.h>
#include <inttypes.h>

#include "daemon/profile/estimate.h"
#include "schedules/base/mix.h"

#define LINE_OFFSET_MASK 0xffff

enum entry_kind {
    ENTRY_LINE,     /* its children are call targets */
    ENTRY_TARGET,   /* has none */
    ENTRY_FUNCTION, /* has lines and inlined functions; the root has functions */
};

struct entry {
    enum entry_kind kind;
    uint32_t line_offset, discriminator;
    const char *symbol;
    uint32_t parent;
    uint64_t count; /* a function's is the sum of what it holds */
    uint64_t calls; /* of a function that was not inlined */
    VEC(uint32_t) children;
};

struct llvm_profile {
    VEC(struct entry) entries; /* each after its parent */
    struct map indexes;
    source_scopes scopes; /* of the latest lookup */
};

void llvm_profile_cleanup(struct llvm_profile **owned)
{
    struct llvm_profile *llvm = *owned;
    if (!llvm)
        return;
    VEC_EACH(entry, &llvm->entries)
        VEC_FREE(&entry->children);
    VEC_FREE(&llvm->entries);
    map_free(&llvm->indexes);
    VEC_FREE(&llvm->scopes);
    free(llvm);
}

/* A discriminator of LLVM's packs three numbers from the low bits up: the block among those of its
 * line, how many rounds of a loop one pass stands for, and which copy this is. Each is a single 1
 * for zero, or else has 7 or 14 bits (DILocation in llvm/IR/DebugInfoMetadata.h). */
static uint32_t take_component(uint32_t *packed)
{
    uint32_t bits = *packed >> 1;
    if (*packed & 1) {
        *packed = bits;
        return 0;
    }
    bool is_long = bits & 0x20;
    *packed >>= is_long ? 14 : 7;
    return (bits & 0x1f) | (is_long ? bits >> 1 & 0xfe0 : 0);
}

static struct entry position_of(const struct source_scope *scope, uint32_t *rounds)
{
    uint32_t packed = scope->is_from_llvm ? scope->discriminator : 0;
    struct entry entry = { .line_offset = (scope->line - scope->function_line) & LINE_OFFSET_MASK,
                           .discriminator = take_component(&packed) };
    *rounds = take_component(&packed) ?: 1;
    return entry;
}

static uint32_t child_of(struct llvm_profile *llvm, uint32_t parent, struct entry entry)
{
    uint64_t key =
        mix_in(mix_in(mix_in(parent, entry.kind), entry.line_offset), entry.discriminator);
    uint64_t *index = map_slot(&llvm->indexes, atlas_key(key, entry.symbol));
    if (!*index) {
        *index = llvm->entries.len;
        entry.parent = parent;
        VEC_PUSH(&llvm->entries, entry);
        VEC_PUSH(&llvm->entries.items[parent].children, (uint32_t)*index);
    }
    return (uint32_t)*index;
}

/* The format has no quoting. No compiler that reads it makes other names. */
static bool is_writable(const char *symbol)
{
    if (!symbol || !*symbol || isdigit((unsigned char)*symbol))
        return false;
    for (; *symbol; symbol++)
        if (!isalnum((unsigned char)*symbol) && !strchr("_.$", *symbol) && isascii(*symbol))
            return false;
    return true;
}

static bool look_up(struct llvm_profile *llvm, struct atlas *atlas, site_id site)
{
    struct source_map *source = atlas_source(atlas, site);
    llvm->scopes.len = 0;
    if (source && !image_is_runtime(atlas_image(atlas, site)))
        source_map_scopes(source, site_offset(site), &llvm->scopes);
    VEC_EACH(scope, &llvm->scopes)
        if (!is_writable(scope->symbol))
            return false;
    return llvm->scopes.len;
}

/* 0 if the site has no line. */
static uint32_t line_at(struct llvm_profile *llvm, struct atlas *atlas, site_id site,
                        uint32_t *rounds)
{
    if (!look_up(llvm, atlas, site) || !llvm->scopes.items[llvm->scopes.len - 1].line)
        return 0;
    uint32_t function = 0;
    struct entry position = { 0 };
    VEC_EACH(scope, &llvm->scopes) {
        position.kind = ENTRY_FUNCTION;
        position.symbol = scope->symbol;
        function = child_of(llvm, function, position);
        position = position_of(scope, rounds);
    }
    return child_of(llvm, function, position);
}

static void add_block(struct llvm_profile *llvm, struct atlas *atlas,
                      const struct profile_tally *block)
{
    AUTO_VEC piece_list pieces = { 0 };
    atlas_split(atlas, block, &pieces);
    VEC_EACH(piece, &pieces) {
        uint32_t rounds = 1, line = line_at(llvm, atlas, piece->site, &rounds);
        if (line)
            llvm->entries.items[line].count =
                MAX(llvm->entries.items[line].count, block->count * rounds);
    }
}

static void add_call(struct llvm_profile *llvm, struct atlas *atlas,
                     const struct profile_tally *call)
{
    struct source_map *source = atlas_source(atlas, call->to);
    struct source_function callee = { 0 };
    if (!call->count || !source)
        return;
    if (look_up(llvm, atlas, call->to)) {
        callee.symbol = llvm->scopes.items[0].symbol;
        uint32_t function =
            child_of(llvm, 0, (struct entry){ ENTRY_FUNCTION, .symbol = callee.symbol });
        llvm->entries.items[function].calls += call->count;
    } else if (!source_map_function_at(source, site_offset(call->to), &callee) ||
               !is_writable(callee.symbol)) {
        return;
    }
    uint32_t rounds = 1, line = call->from ? line_at(llvm, atlas, call->from, &rounds) : 0;
    if (line) {
        uint32_t target =
            child_of(llvm, line, (struct entry){ ENTRY_TARGET, .symbol = callee.symbol });
        llvm->entries.items[target].count += call->count;
    }
}

static int compare_children(const void *left, const void *right, void *context)
{
    const struct entry *entries = context;
    const struct entry *a = &entries[*(const uint32_t *)left],
                       *b = &entries[*(const uint32_t *)right];
    return COMPARE(a->kind, b->kind)
               ?: COMPARE(a->line_offset, b->line_offset)
                      ?: COMPARE(a->discriminator, b->discriminator)
                             ?: COMPARE(b->count, a->count) ?: strcmp(a->symbol, b->symbol);
}

struct llvm_profile *llvm_profile_make(const struct profile *profile, struct atlas *atlas)
{
    AUTO(llvm_profile_cleanup) struct llvm_profile *llvm = must_alloc(1, sizeof *llvm);
    AUTO(profile_free) struct profile estimated = { 0 };
    if (profile->stacks.len) {
        estimate_counts(&estimated, profile, atlas);
        profile = &estimated;
    }
    VEC_PUSH(&llvm->entries, (struct entry){ .kind = ENTRY_FUNCTION });
    VEC_EACH(block, &profile->tallies[PROFILE_BLOCK].list)
        add_block(llvm, atlas, block);
    VEC_EACH(call, &profile->tallies[PROFILE_CALL].list)
        add_call(llvm, atlas, call);
    struct entry *entries = llvm->entries.items;
    for (size_t i = llvm->entries.len; i-- > 0;) {
        if (i && entries[i].kind != ENTRY_TARGET)
            entries[entries[i].parent].count += entries[i].count;
        if (entries[i].children.len)
            qsort_r(entries[i].children.items, entries[i].children.len, sizeof(uint32_t),
                    compare_children, entries);
    }
    return entries[0].count ? TAKE_PTR(llvm) : NULL;
}

static void write_body(FILE *out, const struct entry *entries, const struct entry *function,
                       int depth)
{
    VEC_EACH(index, &function->children) {
        const struct entry *entry = &entries[*index];
        fprintf(out, "%*s%" PRIu32, depth, "", entry->line_offset);
        if (entry->discriminator)
            fprintf(out, ".%" PRIu32, entry->discriminator);
        if (entry->kind == ENTRY_FUNCTION) {
            fprintf(out, ": %s:%" PRIu64 "\n", entry->symbol, entry->count);
            write_body(out, entries, entry, depth + 1);
            continue;
        }
        fprintf(out, ": %" PRIu64, entry->count);
        VEC_EACH(target, &entry->children)
            fprintf(out, " %s:%" PRIu64, entries[*target].symbol, entries[*target].count);
        fputc('\n', out);
    }
}

void llvm_profile_write(FILE *out, const struct llvm_profile *llvm)
{
    const struct entry *entries = llvm->entries.items;
    VEC_EACH(index, &entries[0].children) {
        const struct entry *function = &entries[*index];
        fprintf(out, "%s:%" PRIu64 ":%" PRIu64 "\n", function->symbol, function->count,
                function->calls);
        write_body(out, entries, function, 1);
    }
}
