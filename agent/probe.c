#include "agent/probe.h"

#include "agent/clock.h"
#include "agent/goroutine.h"
#include "agent/heap.h"
#include "agent/hold.h"
#include "agent/process.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/spin.h"
#include "agent/store_buffer.h"
#include "agent/walk.h"

/* A recording run looks in at least this often, to notice loops that never end. */
#define MAX_RECORDING_STRIDE 0x10000
#define OWN_STACK_SLACK 0x100 /* the red zone, and a little more */

static COMMON uint32_t run_number, tally_count, armed_count;

static COMMON uint32_t first_spare_tally;

static uint32_t *bucket_of(uint32_t site, uint32_t thread)
{
    return &SCRATCH->tally_buckets[(site + thread * 0x9e37) % SCRATCH_TALLY_BUCKETS];
}

static uint32_t find_tally(uint32_t site)
{
    uint32_t *bucket = bucket_of(site, self->index);
    for (uint32_t i = *bucket; i; i = SCRATCH->tallies[i].next)
        if (SCRATCH->tallies[i].site == site && SCRATCH->tallies[i].thread == self->index)
            return i;
    if (!first_spare_tally && tally_count + 1 == SCRATCH_MAX_TALLIES)
        run_refuse(RF_TOO_MANY_THREADS, 0);
    uint32_t index = first_spare_tally ? first_spare_tally : ++tally_count;
    if (first_spare_tally)
        first_spare_tally = SCRATCH->tallies[index].next;
    SCRATCH->tallies[index] = (struct tally){
        .site = site, .thread = self->index, .next = *bucket, .next_of_thread = self->first_tally
    };
    return *bucket = self->first_tally = index;
}

void probe_forget_thread(void)
{
    for (uint32_t i = self->first_tally; i; i = SCRATCH->tallies[i].next_of_thread) {
        struct tally *tally = &SCRATCH->tallies[i];
        uint32_t *link = bucket_of(tally->site, tally->thread);
        while (*link != i)
            link = &SCRATCH->tallies[*link].next;
        *link = tally->next;
        tally->next = first_spare_tally;
        first_spare_tally = i;
    }
    self->first_tally = 0;
}

struct site_state *probe_watch(uint32_t site)
{
    struct site_state *state = &SCRATCH->sites[site];
    if (state->watched_in != run_number) {
        state->watched_in = run_number;
        state->first_watch = 0;
        state->yield = 0;
        state->checked = state->is_step = false;
        shared.countdown[site] = 1;
    }
    return state;
}

void probe_start(const struct rf_plan *plan)
{
    run_number++;
    for (; armed_count > 0; armed_count--) /* of a run that was killed */
        SCRATCH->sites[SCRATCH->armed[armed_count - 1]].tally = 0;
    for (; tally_count > 0; tally_count--)
        *bucket_of(SCRATCH->tallies[tally_count].site, SCRATCH->tallies[tally_count].thread) = 0;
    self->first_tally = first_spare_tally = 0;
    for (uint32_t i = 0; (plan->flags & RF_PLAN_RELOCATED) && i < shared.site_count; i++)
        shared.countdown[i] = 1;
    for (uint32_t i = 0; i < shared.yield_count; i++)
        probe_watch(shared.yields[i].site)->yield = (uint16_t)(i + 1);
    for (uint32_t i = 0; i < plan->checked; i++)
        probe_watch(shared.checked[plan->first_checked + i])->checked = true;
    record_start();
}

uint32_t probe_count_armed(void)
{
    return armed_count;
}

uint64_t probe_turn_arrivals(uint32_t site)
{
    const struct site_state *state = &SCRATCH->sites[site];
    return SCRATCH->tallies[state->tally].count - state->turn_start;
}

void probe_end_turn(void)
{
    while (armed_count > 0) {
        uint32_t site = SCRATCH->armed[--armed_count];
        struct site_state *state = &SCRATCH->sites[site];
        uint32_t used = state->stride - shared.countdown[site];
        SCRATCH->tallies[state->tally].count += used;
        run_result.work += used;
        state->tally = 0;
        shared.countdown[site] = 1;
    }
    spin_end_turn();
}

static struct tally *count_arrival(uint32_t site, struct site_state *state)
{
    if (!state->tally) {
        state->tally = find_tally(site);
        state->stride = 1;
        state->turn_start = SCRATCH->tallies[state->tally].count;
        state->repeats = 0;
        SCRATCH->armed[armed_count++] = site;
    }
    struct tally *tally = &SCRATCH->tallies[state->tally];
    /* The daemon cuts countdowns short only to stop the run, when counts no longer matter. */
    tally->count += state->stride;
    run_result.work += state->stride;
    return tally;
}

static void set_countdown(uint32_t site, struct site_state *state, const struct tally *tally)
{
    uint64_t stride = UINT32_MAX;
    if (state->watched_in == run_number) {
        stride = MIN(stride, hold_arrivals_to_next(site, tally->count));
        if (state->yield) {
            uint64_t period = shared.yields[state->yield - 1].period;
            stride = MIN(stride, period - tally->count % period);
        }
        if (state->checked || (state->is_step && walk_is_on()))
            stride = 1;
    }
    if (run_flags & RF_PLAN_RECORD) {
        uint64_t for_spins = 1 + MIN((tally->count - state->turn_start) / 4, MAX_RECORDING_STRIDE);
        stride = MIN(stride, MIN(tally->next_logged - tally->count, MAX(for_spins, 64)));
    }
    if (shared.sites[site].kind >= RF_SITE_SYSCALL || store_buffer_is_open() ||
        walk_steps_anywhere())
        stride = 1;
    shared.countdown[site] = state->stride = (uint32_t)stride;
}

void probe_yield(void)
{
    struct tally *tally = &SCRATCH->tallies[find_tally(self->site)];
    uint64_t hash = spin_hash_thread();
    bool unchanged = tally->state_hash == hash;
    tally->state_hash = hash;
    store_buffer_close();
    sched_yield_turn(unchanged);
}

static bool obey_plan(uint32_t site, const struct site_state *state, uint64_t arrival)
{
    if (state->first_watch && self->process->is_perturbed && hold_arrive(site, arrival))
        return true;
    if (state->is_step && walk_is_on() && self->process->is_perturbed &&
        walk_arrive(&shared.sites[site]))
        return true;
    const struct rf_yield *yield = state->yield ? &shared.yields[state->yield - 1] : NULL;
    if (!yield || arrival % yield->period != 0)
        return false;
    clock_advance(yield->tick_ns);
    probe_yield();
    return true;
}

bool probe_arrive(uint32_t site)
{
    struct site_state *state = &SCRATCH->sites[site];
    bool started = run_result.flags & RF_RAN_CONCURRENTLY;
    if (walk_steps_anywhere() && site)
        probe_watch(site)->is_step = walk_is_step(&shared.sites[site]);
    bool watched = started && state->watched_in == run_number;
    self->was_held = self->logs = false;
    if (shared.stop)
        spin_stop_run();
    if (site == 0 || !(watched || (run_flags & RF_PLAN_RELOCATED))) {
        run_result.work++;
        shared.countdown[site] = 0; /* wraps, and so comes back only after 2^32 arrivals */
        return false;
    }
    struct tally *tally = count_arrival(site, state);
    self->arrival = tally->count;
    self->logs = (run_flags & RF_PLAN_RECORD) &&
                 record_is_due(&shared.sites[site], tally, tally->count == state->turn_start + 1);
    set_countdown(site, state, tally);
    if (!watched || !obey_plan(site, state, tally->count))
        return false;
    self->logs |= self->was_held && (run_flags & RF_PLAN_RECORD);
    return true;
}

static bool is_checked(void)
{
    const struct site_state *state = &SCRATCH->sites[self->site];
    if (run_flags & RF_PLAN_RECORD || self->was_held)
        if (!(shared.sites[self->site].flags & RF_SITE_OVERREADS))
            return true;
    return (run_result.flags & RF_RAN_CONCURRENTLY) && state->watched_in == run_number &&
           state->checked;
}

void probe_access(uint64_t address, uint64_t size, enum rf_access access)
{
    if (size == 0)
        return;
    if (self->logs && self->process->is_perturbed)
        record_access(address, size, access, probe_is_own_stack(address));
    if (address - RF_HEAP < RF_HEAP_END - RF_HEAP && is_checked())
        heap_check(address, size, access);
}

bool probe_is_own_stack(uint64_t address)
{
    if (shared.sites[self->site].go)
        return goroutine_has_on_stack(address);
    uint64_t low = self->regs.r[RF_RSP] - OWN_STACK_SLACK;
    /* On a coroutine's or a handler's stack the top is not known. */
    return address >= low && address < self->stack_top && self->stack_top - low < (1 << 26);
}

uint64_t probe_address(const struct rf_site *site)
{
    uint64_t address = (uint64_t)site->displacement;
    if (site->base != RF_NO_REGISTER)
        address += self->regs.r[site->base];
    if (site->index != RF_NO_REGISTER)
        address += self->regs.r[site->index] * site->scale;
    if (site->flags & RF_SITE_ADDRESS32)
        address = (uint32_t)address;
    return site->flags & RF_SITE_FS ? address + self->fs_base : address;
}

static void observe_string(const struct rf_site *site)
{
    const uint64_t *r = self->regs.r;
    uint64_t size = site->size * (site->flags & RF_SITE_REPEATS ? r[RF_RCX] : 1);
    uint64_t back = self->regs.flags & 0x400 /* DF */ ? size - site->size : 0;
    if (site->flags & RF_SITE_READS_RSI)
        probe_access(r[RF_RSI] - back, size, RF_READ);
    if (site->access)
        probe_access(r[RF_RDI] - back, size, site->access);
}

void probe_observe(const struct rf_site *site)
{
    uint64_t address = site->kind == RF_SITE_ACCESS ? probe_address(site) : 0;
    if (site->kind == RF_SITE_ACCESS)
        probe_access(address, site->size, site->access);
    else if (site->kind == RF_SITE_STRING)
        observe_string(site);
    else if (site->kind == RF_SITE_FENCE && self->logs)
        record_event(RF_EVENT_FENCE, 0, 0);
    if (store_buffer_is_open())
        store_buffer_note(site, address);
    if ((run_flags & RF_PLAN_RECORD) && SCRATCH->sites[self->site].tally)
        spin_sample(site, address);
}

bool probe_is_yield_site(uint32_t site)
{
    return SCRATCH->sites[site].watched_in == run_number && SCRATCH->sites[site].yield;
}
