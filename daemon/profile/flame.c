#include "daemon/profile/flame.h"

#include <inttypes.h>

#include "daemon/report/text.h"

struct builder {
    flame nodes; /* each after its parent */
    struct map indexes;
};

static uint32_t child_of(struct builder *builder, uint32_t parent, const char *name,
                         const struct frame *frame)
{
    uint64_t *index = map_slot(&builder->indexes, atlas_key(parent, name));
    if (!*index) {
        *index = builder->nodes.len;
        VEC_PUSH(&builder->nodes,
                 (struct flame_node){ name, frame, parent,
                                      .depth = builder->nodes.items[parent].depth + 1 });
    }
    return (uint32_t)*index;
}

static uint32_t descend(struct builder *builder, uint32_t node, const struct spot *spot)
{
    for (size_t i = spot->frames.len; i-- > 0;)
        node = child_of(builder, node, spot->frames.items[i].function, &spot->frames.items[i]);
    return node;
}

static void add_stacks(struct builder *builder, const struct profile *profile, struct atlas *atlas,
                       enum flame_measure measure)
{
    AUTO_FREE uint32_t *nodes = must_alloc(profile->stacks.len + 1, sizeof *nodes);
    for (size_t i = 0; i < profile->stacks.len; i++) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        nodes[i + 1] = descend(builder, nodes[stack->caller], atlas_spot(atlas, stack->site));
        builder->nodes.items[nodes[i + 1]].self +=
            measure == FLAME_BLOCKED ? stack->self.blocked_ns : stack->self.running_ns;
    }
}

static void add_blocks(struct builder *builder, const struct profile *profile, struct atlas *atlas)
{
    AUTO_VEC piece_list pieces = { 0 };
    VEC_EACH(block, &profile->tallies[PROFILE_BLOCK].list) {
        if (!block->count)
            continue;
        atlas_split(atlas, block, &pieces);
        VEC_EACH(piece, &pieces) {
            const struct spot *spot = atlas_spot(atlas, piece->site);
            uint32_t file = child_of(builder, 0, spot_outermost(spot)->module, NULL);
            uint32_t node = descend(builder, file, spot);
            builder->nodes.items[node].self += block->count * piece->instructions;
        }
    }
}

static int compare_siblings(const void *left, const void *right, void *context)
{
    const struct flame_node *nodes = context;
    const struct flame_node *a = &nodes[*(const uint32_t *)left];
    const struct flame_node *b = &nodes[*(const uint32_t *)right];
    return COMPARE(a->parent, b->parent) ?: strcmp(a->name, b->name);
}

/* Where a node goes in the finished tree, and where its next child does. */
struct seat {
    uint32_t index, descendants, next_index;
    uint64_t next_left;
};

static void arrange(flame *tree, flame *nodes)
{
    AUTO_FREE struct seat *seats = must_alloc(nodes->len, sizeof *seats);
    AUTO_VEC VEC(uint32_t) order = { 0 };
    for (uint32_t i = (uint32_t)nodes->len - 1; i > 0; i--) {
        struct flame_node *node = &nodes->items[i];
        if (!(node->total += node->self))
            continue;
        nodes->items[node->parent].total += node->total;
        seats[node->parent].descendants += 1 + seats[i].descendants;
        VEC_PUSH(&order, i);
    }
    /* A node's parent has a lower index than it has, so it is seated before its own children. */
    if (order.len)
        qsort_r(order.items, order.len, sizeof *order.items, compare_siblings, nodes->items);
    VEC_RESERVE(tree, order.len + 1);
    tree->len = order.len + 1;
    tree->items[0] = nodes->items[0];
    seats[0].next_index = 1;
    VEC_EACH(index, &order) {
        struct flame_node node = nodes->items[*index];
        struct seat *seat = &seats[*index], *parent = &seats[node.parent];
        seat->index = parent->next_index;
        seat->next_index = seat->index + 1;
        seat->next_left = node.left = parent->next_left;
        parent->next_index += 1 + seat->descendants;
        parent->next_left += node.total;
        node.parent = parent->index;
        tree->items[seat->index] = node;
    }
}

void flame_build(flame *tree, const struct profile *profile, struct atlas *atlas,
                 enum flame_measure measure)
{
    struct builder builder = { 0 };
    VEC_PUSH(&builder.nodes, (struct flame_node){ .name = "all" });
    if (measure == FLAME_INSTRUCTIONS)
        add_blocks(&builder, profile, atlas);
    else
        add_stacks(&builder, profile, atlas, measure);
    arrange(tree, &builder.nodes);
    VEC_FREE(&builder.nodes);
    map_free(&builder.indexes);
}

void flame_write_folded(FILE *out, const flame *tree, uint64_t unit)
{
    AUTO(string_list_free) string_list path = { 0 };
    for (size_t i = 1; i < tree->len; i++) {
        const struct flame_node *node = &tree->items[i];
        while (path.len && path.len >= node->depth)
            free(path.items[--path.len]);
        /* The format has no way to quote its separator, which Rust's array types contain. */
        for (char *at = *VEC_PUSH(&path, text_escape(node->name)); (at = strchr(at, ';'));)
            *at = ':';
        uint64_t weight = (node->self + unit / 2) / unit;
        for (size_t depth = 0; weight && depth < path.len; depth++)
            fprintf(out, "%s%c", path.items[depth], depth + 1 < path.len ? ';' : ' ');
        if (weight)
            fprintf(out, "%" PRIu64 "\n", weight);
    }
}
