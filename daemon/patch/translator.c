#include "daemon/patch/translator.h"

#include "daemon/patch/relocate.h"

#define MAX_BLOCK 48
/* Instructions to relocate ahead for each miss. A miss costs as much as relocating about this many.
 */
#define LOOKAHEAD 96
#define STRING_ARGUMENTS (1 << RF_RDI | 1 << RF_RSI)

struct block {
    remote_addr address, code;
    remote_addr successors[2]; /* of a conditional branch, until they have been reported */
};

/* A branch that goes through the lookup table until its target has been relocated. */
struct pending_link {
    remote_addr where, detour;
    uint32_t next;
};

struct work {
    remote_addr address;
    uint16_t arguments; /* those of STRING_ARGUMENTS that are as the function's caller set them */
};

struct translator {
    struct space *space;
    VEC(struct block) blocks;
    struct map block_at; /* address: 1 + index */
    VEC(struct pending_link) links;
    struct map links_to; /* address: 1 + the index of the first */
    VEC(struct work) queue;
};

struct translator *translator_new(struct space *space)
{
    struct translator *translator = must_alloc(1, sizeof *translator);
    translator->space = space;
    return translator;
}

void translator_free(struct translator *translator)
{
    if (!translator)
        return;
    VEC_FREE(&translator->blocks);
    VEC_FREE(&translator->links);
    VEC_FREE(&translator->queue);
    map_free(&translator->block_at);
    map_free(&translator->links_to);
    free(translator);
}

static remote_addr code_of(const struct translator *translator, remote_addr address)
{
    uint64_t index = map_get(&translator->block_at, address);
    return index ? translator->blocks.items[index - 1].code : 0;
}

static void link_branch(void *context, remote_addr target)
{
    struct translator *translator = context;
    struct cache *cache = &translator->space->cache;
    remote_addr code = code_of(translator, target);
    if (!code && target) {
        uint64_t *first = map_slot(&translator->links_to, target);
        code = *first ? translator->links.items[*first - 1].detour : relocate_lookup(cache, target);
        VEC_PUSH(&translator->links,
                 (struct pending_link){ cache_here(cache), code, (uint32_t)*first });
        *first = translator->links.len;
    }
    cache_emit_displacement(cache, code ? code : relocate_lookup(cache, target), 0);
}

static struct block *begin_block(struct translator *translator, remote_addr address)
{
    struct cache *cache = &translator->space->cache;
    remote_addr code = cache_here(cache);
    for (uint64_t i = map_get(&translator->links_to, address); i;
         i = translator->links.items[i - 1].next)
        cache_relink(cache, translator->links.items[i - 1].where, code);
    relocate_mark_seen(cache, (uint32_t)translator->blocks.len);
    *map_slot(&translator->block_at, address) = translator->blocks.len + 1;
    return VEC_PUSH(&translator->blocks, (struct block){ .address = address, .code = code });
}

static size_t decode_block(const struct loaded *loaded, remote_addr address,
                           struct insn insns[MAX_BLOCK])
{
    size_t count = 0;
    while (count < MAX_BLOCK && loaded_decode(loaded, address, &insns[count]) &&
           insns[count].flow != FLOW_UNMOVABLE) {
        address = insn_end(&insns[count]);
        if (insns[count++].flow != FLOW_NEXT)
            break;
    }
    return count;
}

static bool needs_probe(const struct loaded *loaded, const struct insn *insn, bool block_has_probe)
{
    /* Every loop gets one, so that no run can keep the agent out. */
    if (!insn->is_site)
        return !block_has_probe && insn->flow >= FLOW_BRANCH && insn->flow <= FLOW_JUMP &&
               insn->target <= insn->address;
    /* Lazy binding races with itself, harmlessly, in every program. */
    bool is_binding = image_is_loader(loaded->module->image) ||
                      (insn->flow != FLOW_NEXT && insn->is_rip_relative);
    return insn->site.kind >= RF_SITE_SYSCALL || !is_binding;
}

/* A function's first vector read through an argument is of the string itself, not around it. */
static void trust_first_read(struct rf_site *site, const struct insn *insn, uint16_t arguments)
{
    if (insn->is_vector_read && !insn->is_masked && site->base != RF_NO_REGISTER &&
        (arguments >> site->base & 1) && site->index == RF_NO_REGISTER && site->displacement == 0)
        site->flags &= (uint8_t)~RF_SITE_OVERREADS;
}

static void queue_successors(struct translator *translator, struct block *block,
                             const struct insn *last, uint16_t arguments)
{
    if (last->flow == FLOW_BRANCH || last->flow == FLOW_SHORT_BRANCH) {
        block->successors[0] = last->target;
        block->successors[1] = insn_end(last);
    }
    if (last->flow == FLOW_CALL || last->flow == FLOW_INDIRECT_CALL)
        VEC_PUSH(&translator->queue, (struct work){ insn_end(last), 0 });
    if (insn_is_direct_branch(last))
        VEC_PUSH(&translator->queue,
                 (struct work){ last->target, last->target > last->address ? arguments : 0 });
}

/* Relocates one block and moves `work` on to the block that it falls into, or to 0. */
static size_t translate_block(struct translator *translator, const struct relocator *relocator,
                              const struct loaded *loaded, struct work *work)
{
    struct space *space = translator->space;
    struct insn insns[MAX_BLOCK];
    size_t count = decode_block(loaded, work->address, insns);
    if (count == 0)
        return 0;
    struct block *block = begin_block(translator, work->address);
    bool has_probe = false;
    for (size_t i = 0; i < count; i++) {
        uint32_t site = needs_probe(loaded, &insns[i], has_probe)
                            ? space_describe_site(space, loaded, &insns[i])
                            : 0;
        if (site)
            trust_first_read(&space->cache.shared->sites[site], &insns[i], work->arguments);
        has_probe |= site != 0;
        work->arguments &= (uint16_t)~insns[i].written_registers;
        relocate(relocator, &insns[i], count - i, site);
        /* The agent comes back from those by the lookup table. */
        if (site && insns[i].site.kind >= RF_SITE_SYSCALL && insns[i].site.kind < RF_SITE_MALLOC)
            count = i + 1;
    }
    const struct insn *last = &insns[count - 1];
    queue_successors(translator, block, last, work->arguments);
    work->address = last->flow < FLOW_JUMP ? insn_end(last) : 0;
    return count;
}

static bool has_room(const struct translator *translator)
{
    return cache_has_room(&translator->space->cache) && translator->blocks.len < RF_MAX_BLOCKS &&
           translator->space->site_ids.len < RF_MAX_SITES - RF_MAX_SLOWDOWNS;
}

/* Relocates blocks that fall into each other, and returns how many instructions that was. */
static size_t translate_run(struct translator *translator, struct work work, size_t budget)
{
    const struct loaded *loaded = space_module_at(translator->space, work.address);
    if (!loaded)
        return 0;
    struct relocator relocator = { &translator->space->cache, link_branch, translator,
                                   image_code_owner(loaded->module->image,
                                                    work.address - loaded->bias) == OWNER_PROGRAM };
    size_t done = 0, count = 1;
    while (work.address && count && done < budget && has_room(translator) &&
           !code_of(translator, work.address))
        done += count = translate_block(translator, &relocator, loaded, &work);
    if (work.address && done)
        relocate_jump(&relocator, work.address);
    return done;
}

static uint16_t arguments_at(const struct translator *translator, remote_addr address)
{
    const struct loaded *loaded = space_module_at(translator->space, address);
    uint64_t start, end;
    bool is_entry =
        loaded &&
        image_function_bounds(loaded->module->image, address - loaded->bias, &start, &end) &&
        start == address - loaded->bias;
    return is_entry ? STRING_ARGUMENTS : 0;
}

remote_addr translator_resolve(struct translator *translator, remote_addr address)
{
    struct cache *cache = &translator->space->cache;
    size_t first_new = translator->blocks.len, done = 0;
    translator->queue.len = 0;
    VEC_PUSH(&translator->queue, (struct work){ address, arguments_at(translator, address) });
    for (size_t i = 0; i < translator->queue.len && done < LOOKAHEAD; i++)
        done += translate_run(translator, translator->queue.items[i], LOOKAHEAD);
    /* Any block may be returned to, or resumed at. */
    for (size_t i = first_new; i < translator->blocks.len; i++)
        cache_set_lookup(cache, translator->blocks.items[i].address,
                         translator->blocks.items[i].code);
    remote_addr code = code_of(translator, address);
    if (code)
        return code;
    if (address && !(address & RF_LOOKUP_PATCHED) && cache_has_room(cache))
        cache_set_lookup(cache, address, address);
    return address;
}

bool translator_has_run(const struct translator *translator, remote_addr address)
{
    uint64_t index = map_get(&translator->block_at, address);
    return index && translator->space->cache.shared->block_seen[index - 1];
}

void translator_take_frontier(struct translator *translator, address_list *frontier)
{
    const uint8_t *seen = translator->space->cache.shared->block_seen;
    for (size_t i = 0; i < translator->blocks.len; i++) {
        remote_addr *successors = translator->blocks.items[i].successors;
        if (!seen[i] || !successors[0])
            continue;
        for (int side = 0; side < 2; side++)
            if (!translator_has_run(translator, successors[side]))
                VEC_PUSH(frontier, successors[side]);
        successors[0] = 0;
    }
}
