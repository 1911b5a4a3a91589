#include "agent/walk.h"

#include "agent/chooser.h"
#include "agent/goroutine.h"
#include "agent/hold.h"
#include "agent/memory.h"
#include "agent/probe.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/spin.h"

#define MASK_BITS 64
/* Looking at every arrival is too slow to keep up through a long run. */
#define MAX_SITES_SEEN 100000

static RUN const struct rf_walk *walk; /* NULL once it is over */
static RUN struct fiber *last_chosen, *already_chosen;
/* The shared words, as the sum of the changes that steps have made to them. */
static RUN uint64_t memory_hash;
static RUN uint32_t sites_seen;
static RUN struct {
    const struct process *process;
    uint64_t address, size, before;
} last_store;
static KEPT struct fiber *candidates[RF_MAX_THREADS];

void walk_start(const struct rf_walk *new_walk)
{
    if (!new_walk->kind)
        return;
    walk = new_walk;
    shared.walked_count = 0;
    run_result.first_choice = shared.choice_count;
    for (uint32_t i = 0; i < walk->steps; i++)
        probe_watch(shared.steps[i])->is_step = true;
    chooser_start(walk);
}

bool walk_is_on(void)
{
    return walk;
}

bool walk_steps_anywhere(void)
{
    return walk && walk->kind == RF_WALK_TURNS;
}

/* Of a runtime library's accesses, only the locking of the program's own objects. */
bool walk_is_step(const struct rf_site *site)
{
    if (++sites_seen > MAX_SITES_SEEN) {
        walk = NULL;
        return false;
    }
    uint64_t address = site->kind == RF_SITE_ACCESS ? probe_address(site) : 0;
    if (!address || (site->flags & RF_SITE_FS) || !memory_may_conflict(address) ||
        (site->go & RF_GO_MACHINERY))
        return false;
    if (!(site->flags & RF_SITE_IN_RUNTIME))
        return (site->access & RF_LOCKED) || !probe_is_own_stack(address);
    return (site->access & RF_LOCKED) && !(address >= RF_STACKS && address < RF_MAPPINGS) &&
           !memory_is_library(address);
}

static uint64_t hash_word(uint64_t address, uint64_t size)
{
    uint64_t value = 0;
    sys_copy(&value, (const void *)address, MIN(size, sizeof value));
    return mix64(value * MIX_GOLDEN + address);
}

static void settle_store(void)
{
    if (last_store.size && last_store.process == self->process)
        memory_hash += hash_word(last_store.address, last_store.size) - last_store.before;
    last_store.size = 0;
}

static void describe_step(const struct rf_site *site, uint64_t address)
{
    struct next_step *step = &self->step;
    step->follows_read = step->address == address && !step->writes;
    step->is_lock = (site->flags & RF_SITE_IN_RUNTIME) && (site->access & RF_LOCKED);
    step->address = address;
    step->size = site->kind == RF_SITE_ACCESS ? site->size : 0;
    step->writes = site->kind != RF_SITE_ACCESS || (site->access & RF_WRITE);
    uint64_t operands = 0;
    for (uint32_t left = site->operands; left; left &= left - 1)
        operands = operands * MIX_GOLDEN + self->regs.r[__builtin_ctz(left)];
    step->hash = mix64(mix64(address + operands * 3) + self->site + ((uint64_t)self->index << 32));

    uint64_t whole = spin_hash_thread() + memory_hash + self->site;
    step->spins_on = 0;
    for (size_t i = 0; i < COUNT_OF(step->recent); i++)
        if (step->recent[i] == whole)
            step->spins_on = memory_hash + 1;
    step->recent[step->count++ % COUNT_OF(step->recent)] = whole;
}

/* The threads at a step, less those that could only go round their loop again. */
static uint32_t list_candidates(bool with_self)
{
    uint32_t count = 0, useful = 0;
    FIBER_EACH(fiber, hold_threads(), in_queue)
        candidates[count++] = fiber;
    if (with_self)
        candidates[count++] = self;
    for (uint32_t i = 0; i < count; i++)
        if (candidates[i]->step.spins_on != memory_hash + 1)
            candidates[useful++] = candidates[i];
    return useful ? useful : count;
}

static void log_choice(uint32_t count, const struct fiber *chosen, const struct fiber *stays)
{
    struct rf_choice choice = { .state = memory_hash,
                                .chosen = (uint8_t)chosen->index,
                                .stays = stays ? (uint8_t)stays->index : RF_ANY_CHOICE };
    for (uint32_t i = 0; i < count; i++) {
        if (candidates[i]->index >= MASK_BITS) {
            run_result.flags |= RF_WALK_CUT;
            return;
        }
        choice.enabled |= (uint64_t)1 << candidates[i]->index;
        choice.state += candidates[i]->step.hash;
    }
    if (!(run_result.flags & RF_WALK_CUT) && shared.choice_count < RF_MAX_CHOICES) {
        BULK->choices[shared.choice_count++] = choice;
        run_result.choices++;
    }
}

static struct fiber *choose(bool with_self)
{
    settle_store();
    uint32_t count = list_candidates(with_self);
    struct fiber *stays = NULL;
    for (uint32_t i = 0; i < count; i++)
        if (candidates[i] == last_chosen && last_chosen->step.count > 0)
            stays = last_chosen;
    last_chosen = chooser_pick(candidates, count, stays);
    if (walk->logs_choices && count > 1)
        log_choice(count, last_chosen, stays);
    run_result.steps++;
    return last_chosen;
}

static void take_step(void)
{
    const struct next_step *step = &self->step;
    chooser_note_step();
    if (!step->writes || !step->size)
        return;
    last_store.process = self->process;
    last_store.address = step->address;
    last_store.size = step->size;
    last_store.before = hash_word(step->address, step->size);
}

static struct rf_point here(void)
{
    return (struct rf_point){ .thread = self->id, .site = self->site, .arrival = self->arrival };
}

bool walk_arrive(const struct rf_site *site)
{
    uint64_t address = site->kind == RF_SITE_ACCESS ? probe_address(site) : 0;
    if (goroutine_works_for_runtime(site, address))
        return false;
    if (run_result.steps >= walk->max_steps || shared.walked_count == RF_MAX_WALK_HOLDS) {
        run_result.flags |= RF_WALK_CUT;
        walk = NULL;
        return false;
    }
    settle_store();
    describe_step(site, address);
    chooser_note_arrival();
    self->was_held = true; /* so that the access is checked */
    if (!sched_has_ready() && (already_chosen = choose(true)) == self) {
        already_chosen = NULL;
        take_step();
        return false;
    }
    shared.walked[shared.walked_count] =
        (struct rf_slowdown){ .at = here(), .limit_ns = walk->limit_ns };
    hold_self(shared.walked_count++);
    if (walk)
        take_step();
    return true;
}

bool walk_choose_next(void)
{
    if (!walk || !hold_any())
        return false;
    struct fiber *next = already_chosen ? already_chosen : choose(false);
    struct rf_slowdown *slowdown = &shared.walked[next->slowdown];
    already_chosen = NULL;
    slowdown->until = self->state == RF_HELD ? RF_UNTIL_ARRIVES : RF_UNTIL_STOPS;
    slowdown->other = self->state == RF_HELD
                          ? here()
                          : (struct rf_point){ .thread = self->id, .arrival = self->stops };
    hold_release(next);
    return true;
}
