#include "daemon/profile/count_sums.h"

#define SITE_MASK ((1U << TALLY_SITE_BITS) - 1)

static bool is_conditional(const struct insn *insn)
{
    return insn->flow == FLOW_BRANCH || insn->flow == FLOW_SHORT_BRANCH;
}

bool count_sums_assign(struct count_plan *plan, struct routine *routine)
{
    if (plan->counters + 2 * routine->steps.len >= TALLY_COUNTERS)
        return false;
    const struct routine_step *last = &routine->steps.items[routine->steps.len - 1];
    VEC_EACH(step, &routine->steps) {
        enum flow flow = step->insn.flow;
        if (step->is_leader)
            step->counter = ++plan->counters;
        /* Otherwise the next block's own counter tells. */
        if (is_conditional(&step->insn) && (step == last || step[1].is_target || step[1].is_entry))
            step->onward_counter = ++plan->counters;
        if ((flow == FLOW_INDIRECT_JUMP || flow == FLOW_INDIRECT_CALL) &&
            plan->pair_sites.len < SITE_MASK) {
            VEC_PUSH(&plan->pair_sites, step->insn.address);
            step->pair_site = (uint32_t)plan->pair_sites.len;
        }
    }
    return true;
}

struct sums {
    const struct count_plan *plan;
    struct program *program;
    struct profile *profile;
    struct map cuts; /* addresses inside a block that an indirect or distant jump has reached */
    struct map jumps_to;
    bool lists_unused; /* blocks of the function in hand: not of stripped or runtime code */
};

static int64_t arrivals_at(const struct sums *sums, const struct routine_step *step)
{
    return (int64_t)map_get(&sums->program->arrivals, step->insn.address);
}

/* A block's counter sees what passes one step of it. Threads that came or left elsewhere in the
 * block make the difference at the others. */
static uint64_t times_run(const struct sums *sums, const struct routine *routine, size_t index)
{
    const struct routine_step *steps = routine->steps.items;
    size_t leader = routine_leader(routine, index);
    size_t counting = routine_counting_step(routine, leader);
    int64_t count = (int64_t)harvest_count(&sums->program->harvest, steps[leader].counter);
    for (size_t i = MIN(index, counting) + 1; i <= MAX(index, counting); i++)
        count += index > counting ? arrivals_at(sums, &steps[i]) : -arrivals_at(sums, &steps[i]);
    return (uint64_t)MAX(count, 0);
}

/* How often the last step of a block went on to the next. */
static uint64_t times_onward(const struct sums *sums, const struct routine *routine, size_t index)
{
    const struct routine_step *step = &routine->steps.items[index];
    uint64_t runs = times_run(sums, routine, index);
    if (!is_conditional(&step->insn))
        return step->insn.flow == FLOW_NEXT ? runs : 0;
    int64_t onward =
        step->onward_counter
            ? (int64_t)harvest_count(&sums->program->harvest, step->onward_counter)
            : (int64_t)times_run(sums, routine, index + 1) - arrivals_at(sums, step + 1);
    return MIN((uint64_t)MAX(onward, 0), runs);
}

static uint64_t times_taken(const struct sums *sums, const struct routine *routine, size_t index)
{
    return times_run(sums, routine, index) - times_onward(sums, routine, index);
}

static void arrive(struct sums *sums, remote_addr address, uint64_t count, bool has_trapped)
{
    if (!count || !address)
        return;
    *map_slot(&sums->cuts, address) = true;
    if (!has_trapped)
        *map_slot(&sums->program->arrivals, address) += count;
}

/* Jumps that go straight to the middle of a copy. */
static void add_unseen_arrivals(struct sums *sums)
{
    const struct program *program = sums->program;
    MAP_EACH(pair, &program->harvest.pairs) {
        size_t site = pair->key & SITE_MASK;
        if (!site || site > sums->plan->pair_sites.len)
            continue;
        remote_addr from = sums->plan->pair_sites.items[site - 1],
                    to = pair->key >> TALLY_SITE_BITS;
        const struct routine *routine = &rewriter_find(program, from)->routine;
        bool is_looked_up =
            routine_covers(routine, to) &&
            routine->steps.items[routine_step_at(routine, from)].insn.flow == FLOW_INDIRECT_JUMP;
        arrive(sums, to, pair->value, !is_looked_up);
    }
    VEC_EACH(function, &program->functions) {
        const struct routine *routine = &(*function)->routine;
        for (size_t i = 0; (*function)->active && i < routine->steps.len; i++) {
            const struct routine_step *step = &routine->steps.items[i];
            if (insn_is_direct_branch(&step->insn) && !routine_covers(routine, step->insn.target))
                arrive(sums, step->insn.target, times_taken(sums, routine, i), !step->is_shortcut);
        }
    }
}

static site_id site_at(const struct sums *sums, remote_addr address)
{
    const struct loaded *loaded = space_module_at(&sums->program->code->space, address);
    return loaded ? loaded_site(loaded, address) : PROFILE_UNKNOWN;
}

static bool begins_block(const struct sums *sums, const struct routine_step *step)
{
    return step->is_leader || map_get(&sums->cuts, step->insn.address);
}

static void add(const struct sums *sums, enum profile_tally_kind kind, remote_addr from,
                remote_addr to, uint64_t count)
{
    if (count)
        profile_add_count(sums->profile, kind,
                          (struct profile_tally){ site_at(sums, from), site_at(sums, to), count });
}

/* A jump to the start of another function is a tail call, as well as an edge. */
static void add_transfer(const struct sums *sums, const struct routine *routine, size_t index,
                         remote_addr to, uint64_t count)
{
    if (!count)
        return;
    const struct insn *insn = &routine->steps.items[index].insn;
    remote_addr beyond_stub = to ? map_get(&sums->plan->stub_targets, to) : 0;
    const struct rewritten *target = rewriter_find(sums->program, to);
    bool is_call = insn->flow == FLOW_CALL || insn->flow == FLOW_INDIRECT_CALL;
    if (is_call || !target || (target->routine.start == to && &target->routine != routine))
        add(sums, PROFILE_CALL, insn->address, beyond_stub ?: to, count);
    if (is_call || !target)
        return;
    size_t step = routine_step_at(&target->routine, to);
    while (!begins_block(sums, &routine->steps.items[index]))
        index--;
    add(sums, PROFILE_EDGE, routine->steps.items[index].insn.address,
        step == ROUTINE_NO_STEP ? to : target->routine.steps.items[step].insn.address, count);
}

static void report_block(const struct sums *sums, const struct rewritten *function, size_t first,
                         size_t last)
{
    const struct routine *routine = &function->routine;
    const struct routine_step *steps = routine->steps.items;
    const struct loaded *loaded = &function->annex->loaded;
    const struct insn *insn = &steps[last].insn;
    remote_addr start = steps[first].insn.address, end = insn_end(insn);
    uint64_t count = times_run(sums, routine, first);
    if (!count &&
        ((steps[first].insn.is_padding && insn->is_padding) || (first && !sums->lists_unused)))
        return;
    profile_add_count(
        sums->profile, PROFILE_BLOCK,
        (struct profile_tally){ loaded_site(loaded, start), loaded_site(loaded, end), count });
    bool is_call = insn->flow == FLOW_CALL || insn->flow == FLOW_INDIRECT_CALL;
    if (insn_is_direct_branch(insn))
        add_transfer(sums, routine, last, insn->target, times_taken(sums, routine, last));
    if (!is_call) {
        add(sums, PROFILE_EDGE, start, end, times_onward(sums, routine, last));
    } else if (last + 1 < routine->steps.len) {
        /* What else leads to the block after a call is jumps, which are known. */
        uint64_t after = times_run(sums, routine, last + 1), jumped = map_get(&sums->jumps_to, end);
        add(sums, PROFILE_EDGE, start, end, after - MIN(after, jumped));
    }
}

static void sum_jumps(struct sums *sums)
{
    VEC_EACH(function, &sums->program->functions) {
        const struct routine *routine = &(*function)->routine;
        for (size_t i = 0; (*function)->active && i < routine->steps.len; i++) {
            const struct insn *insn = &routine->steps.items[i].insn;
            uint64_t taken =
                insn_is_direct_branch(insn) && insn->target ? times_taken(sums, routine, i) : 0;
            if (taken)
                *map_slot(&sums->jumps_to, insn->target) += taken;
        }
    }
}

static void report_pairs(struct sums *sums)
{
    MAP_EACH(pair, &sums->program->harvest.pairs) {
        size_t site = pair->key & SITE_MASK;
        remote_addr to = pair->key >> TALLY_SITE_BITS;
        if (!site || site > sums->plan->pair_sites.len || !to)
            continue;
        remote_addr from = sums->plan->pair_sites.items[site - 1];
        const struct routine *routine = &rewriter_find(sums->program, from)->routine;
        add_transfer(sums, routine, routine_step_at(routine, from), to, pair->value);
        *map_slot(&sums->jumps_to, to) += pair->value;
    }
}

void count_sums_report(const struct count_plan *plan, struct rewriter *rewriter,
                       struct program *program, struct profile *profile)
{
    struct sums sums = { .plan = plan, .program = program, .profile = profile };
    add_unseen_arrivals(&sums);
    sum_jumps(&sums);
    report_pairs(&sums);
    const struct module *module = NULL;
    VEC_EACH(function, &program->functions) {
        const struct routine *routine = &(*function)->routine;
        if (!module || module != (*function)->annex->loaded.module) {
            module = (*function)->annex->loaded.module;
            sums.lists_unused = !image_is_runtime(module->image) &&
                                source_map_has_symbols(rewriter_source(rewriter, module));
        }
        for (size_t first = 0, end = 1; (*function)->active && end <= routine->steps.len; end++) {
            if (end == routine->steps.len || begins_block(&sums, &routine->steps.items[end])) {
                report_block(&sums, *function, first, end - 1);
                first = end;
            }
        }
    }
    map_free(&sums.cuts);
    map_free(&sums.jumps_to);
}
