#include "daemon/live/blocks.h"

#include "daemon/patch/outline.h"

#define MAX_FUNCTIONS 8192 /* of a module; a larger one is sampled */
#define MAX_CALLED 2048
#define FUNCTION_ALIGNMENT 16
#define MAX_BLOCK_INSNS 64
#define MAX_SLOWDOWNS 3
#define FAVOURED_TURN 4 /* one slowdown in this many is at a sampled place */
#define SHORTEST_NS 50
#define SHORTEST_SERVED_NS 100000 /* the trap itself takes a good part of this */
#define LONGEST_SERVED_NS 4000000
#define LONGEST_NS 30000000

void blocks_free(struct blocks *blocks)
{
    VEC_FREE(&blocks->sites);
    VEC_FREE(&blocks->functions);
    map_free(&blocks->site_numbers);
    map_free(&blocks->known);
    map_free(&blocks->called);
    map_free(&blocks->sampled);
    map_free(&blocks->sightings);
    VEC_FREE(&blocks->favoured);
}

/* A slowdown in the PLT would be one at every call of that function. */
static bool is_stub(const struct loaded *loaded, remote_addr start)
{
    struct insn first, second;
    return loaded_decode(loaded, start, &first) &&
           (first.flow == FLOW_INDIRECT_JUMP || (loaded_decode(loaded, insn_end(&first), &second) &&
                                                 second.flow == FLOW_INDIRECT_JUMP));
}

static void list_functions(struct blocks *blocks, const struct loaded *loaded)
{
    size_t first = blocks->functions.len, seen = 0;
    for (uint64_t at = loaded->start - loaded->bias, start, end; at < loaded->end - loaded->bias;) {
        if (!image_function_bounds(loaded->module->image, at, &start, &end) || end <= at) {
            at = (at | (FUNCTION_ALIGNMENT - 1)) + 1;
            continue;
        }
        at = end;
        if (image_code_owner(loaded->module->image, start) != OWNER_PROGRAM ||
            is_stub(loaded, loaded->bias + start))
            continue;
        site_id function = site_make(loaded->module->index, start);
        size_t slot = ++seen <= MAX_FUNCTIONS ? 0 : mix_below(&blocks->random, seen);
        if (seen <= MAX_FUNCTIONS)
            VEC_PUSH(&blocks->functions, function);
        else if (slot < MAX_FUNCTIONS)
            blocks->functions.items[first + slot] = function;
    }
}

static void watch_function(struct blocks *blocks, struct live_code *code,
                           const struct loaded *loaded, uint64_t start)
{
    AUTO_VEC outline function = { 0 };
    outline_function(&function, loaded->module->image, start);
    bool follows_branch = true;
    VEC_EACH(entry, &function) {
        remote_addr address = loaded->bias + entry->address;
        struct insn insn;
        if ((entry->is_entered || follows_branch) && !entry->is_unusable &&
            !map_get(&blocks->known, loaded_site(loaded, address)))
            patcher_set_tripwire(code->patcher, address);
        follows_branch = loaded_decode(loaded, address, &insn) && insn.flow == FLOW_BRANCH;
    }
}

static void watch_module(struct blocks *blocks, struct live_code *code, const struct loaded *loaded,
                         bool has_started)
{
    if (!code->memory || !code->is_perturbed || image_is_runtime(loaded->module->image))
        return;
    if (!(*map_slot(&blocks->sampled, loaded->module->index + 1))++)
        list_functions(blocks, loaded);
    VEC_EACH(function, &blocks->functions) {
        if (site_module(*function) != loaded->module->index)
            continue;
        if (!map_get(&blocks->called, *function))
            patcher_set_tripwire(code->patcher, loaded->bias + site_offset(*function));
        else if (has_started)
            watch_function(blocks, code, loaded, site_offset(*function));
    }
}

void blocks_watch(struct blocks *blocks, struct live_code *code, bool has_started)
{
    for (; code->modules_watched < code->space.modules.len; code->modules_watched++)
        watch_module(blocks, code, &code->space.modules.items[code->modules_watched], has_started);
}

void blocks_start(struct blocks *blocks, struct live_code *code)
{
    code->modules_watched = 0;
    blocks_watch(blocks, code, true);
}

/* Its first instruction, and each one that touches memory. */
static void add_block(struct blocks *blocks, const struct loaded *loaded, remote_addr start,
                      thread_id thread)
{
    struct insn insn = { .flow = FLOW_NEXT };
    remote_addr at = start;
    for (int i = 0;
         i < MAX_BLOCK_INSNS && insn.flow == FLOW_NEXT && loaded_decode(loaded, at, &insn);
         i++, at = insn_end(&insn)) {
        bool is_shared_access =
            insn.is_site && insn.site.kind == RF_SITE_ACCESS && insn.site.base != RF_RSP;
        site_id site = loaded_site(loaded, at);
        if ((at != start && !is_shared_access) || insn.flow >= FLOW_STOP ||
            map_get(&blocks->site_numbers, site))
            continue;
        VEC_PUSH(&blocks->sites, (struct executed){ site, thread, 1, is_shared_access });
        *map_slot(&blocks->site_numbers, site) = blocks->sites.len;
    }
}

void blocks_note_hit(struct blocks *blocks, struct live_code *code, remote_addr address,
                     thread_id thread, bool has_started)
{
    const struct loaded *loaded = space_module_at(&code->space, address);
    site_id site = loaded_site(loaded, address);
    uint64_t start, end;
    if (has_started && !(*map_slot(&blocks->known, site))++)
        add_block(blocks, loaded, address, thread);
    if (blocks->called.len < MAX_CALLED &&
        image_function_bounds(loaded->module->image, site_offset(site), &start, &end) &&
        start == site_offset(site) && !(*map_slot(&blocks->called, site))++ && has_started)
        watch_function(blocks, code, loaded, start);
}

bool blocks_note_sample(struct blocks *blocks, const struct live_code *code, site_id site,
                        thread_id thread)
{
    const struct loaded *loaded = space_module_of(&code->space, site);
    if (!loaded || image_code_owner(loaded->module->image, site_offset(site)) != OWNER_PROGRAM)
        return false;
    if (!code->memory || !code->is_perturbed || (*map_slot(&blocks->sightings, site))++)
        return true;
    AUTO_VEC outline function = { 0 };
    outline_function(&function, loaded->module->image, site_offset(site));
    const struct outline_entry *entry = outline_find(&function, site_offset(site));
    if (!entry || entry->is_unusable || is_stub(loaded, loaded->bias + function.items[0].address))
        return true;
    add_block(blocks, loaded, loaded->bias + entry->address, thread);
    uint64_t number = map_get(&blocks->site_numbers, site_make(site_module(site), entry->address));
    if (number)
        VEC_PUSH(&blocks->favoured, (uint32_t)number - 1);
    return true;
}

void blocks_note_arrivals(struct blocks *blocks, site_id site, uint64_t arrivals)
{
    uint64_t number = map_get(&blocks->site_numbers, site);
    if (number && arrivals > blocks->sites.items[number - 1].arrivals)
        blocks->sites.items[number - 1].arrivals = arrivals;
}

static int compare_words(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

void blocks_list_accesses(const struct blocks *blocks, site_id near, size_t most, site_list *sites)
{
    AUTO_VEC VEC(uint64_t) distances = { 0 };
    VEC_EACH(executed, &blocks->sites)
        if (executed->is_access)
            VEC_PUSH(&distances, MAX(executed->site, near) - MIN(executed->site, near));
    VEC_SORT(&distances, compare_words);
    uint64_t reach = distances.len > most ? distances.items[most - 1] : UINT64_MAX;
    VEC_EACH(executed, &blocks->sites)
        if (executed->is_access && MAX(executed->site, near) - MIN(executed->site, near) <= reach)
            VEC_PUSH(sites, executed->site);
}

/* Each doubling is as likely as any other. */
static uint64_t random_span(uint64_t *random, uint64_t least, uint64_t most)
{
    unsigned doublings = 64U - (unsigned)__builtin_clzll(MAX(most / least, 1));
    uint64_t low = least << mix_below(random, doublings), span = low + mix_below(random, low);
    return MIN(span, most);
}

static const struct executed *choose_site(struct blocks *blocks)
{
    uint64_t *random = &blocks->random;
    bool is_favoured = blocks->favoured.len && !mix_below(random, FAVOURED_TURN);
    return &blocks->sites
                .items[is_favoured ? blocks->favoured.items[mix_below(random, blocks->favoured.len)]
                                   : mix_below(random, blocks->sites.len)];
}

void blocks_propose(struct blocks *blocks, enum pace pace, uint64_t max_stall_ns, struct plan *plan)
{
    uint64_t *random = &blocks->random;
    uint64_t count = blocks->sites.len ? 1 + mix_below(random, MAX_SLOWDOWNS) : 0;
    uint64_t longest_ns = MAX(MIN(LONGEST_NS, max_stall_ns / (MAX_SLOWDOWNS + 1)), 1);
    plan->slowdowns.len = plan->checked.len = 0;
    while (plan->slowdowns.len < count) {
        const struct executed *block = choose_site(blocks);
        struct slowdown slowdown = { .at = { THREAD_ANY, block->site, 1 }, .limit_ns = longest_ns };
        if (pace == PACE_SERVED) {
            slowdown.limit_ns =
                random_span(random, SHORTEST_SERVED_NS, MIN(LONGEST_SERVED_NS, longest_ns));
        } else {
            slowdown.at.thread = mix_below(random, 2) ? block->thread : THREAD_ANY;
            slowdown.at.arrival = random_span(random, 1, 2 * block->arrivals - 1);
            if (pace == PACE_FREE)
                slowdown.limit_ns = random_span(random, SHORTEST_NS, longest_ns);
        }
        VEC_PUSH(&plan->slowdowns, slowdown);
    }
}
