#include "agent/spin.h"

#include "agent/probe.h"
#include "agent/run.h"
#include "agent/sched.h"

/* Arrivals at one site in one turn. Locks that spin a little before they sleep stay below these. */
#define WATCH_FROM 256
#define PAUSES_OF_A_SPIN 4000
#define REREADS_OF_A_SPIN 200000
#define SAME_SAMPLES 3
/* Arrivals at all sites in one turn, a twentieth of a second's worth, after which even a loop that
 * computes must let others run: it may be waiting for them to tell it to stop. */
#define LONG_TURN 100000000
#define SLICE 4000000
#define SLICE_NS 2000000
#define SPIN_TICK_NS 1000
#define COUNTING_PERIOD 1021

/* Each shared access in a spin yields, and at its own pace. Otherwise a loop that takes a lock
 * could always be holding it when it gives way. */
static const uint8_t periods[] = {
    31, 37, 41, 43, 47, 53, 59, 67, 71, 73, 79, 83, 89, 97, 101, 103
};

static RUN uint64_t work_at_start;
static RUN uint32_t samples, last_move; /* last_move: the sample at which an address last changed */

void spin_end_turn(void)
{
    work_at_start = run_result.work;
    samples = last_move = 0;
}

uint64_t spin_hash_thread(void)
{
    uint64_t stack[32] = { 0 };
    PEEK(&stack, self->regs.r[RF_RSP] - sizeof stack / 2);
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(self->regs.r); i++)
        hash = (hash << 7 | hash >> 57) +
               (self->regs.r[i] + stack[2 * i] * 3 + stack[2 * i + 1] * 5) * MIX_GOLDEN;
    return hash;
}

static void want(uint32_t site, uint64_t period, uint64_t tick_ns)
{
    shared.wanted[shared.wanted_count++] =
        (struct rf_yield){ .site = site, .period = period, .tick_ns = tick_ns };
}

static _Noreturn void end_wanting(void)
{
    run_end(RF_END_MUST_YIELD, (struct rf_ending){ 0 });
}

/* Whether the running thread is still coming back to `site`. */
static bool is_in_loop(uint32_t site, uint64_t at_least)
{
    return probe_turn_arrivals(site) >= at_least && !probe_is_yield_site(site) &&
           shared.sites[site].kind < RF_SITE_SYSCALL;
}

static void report_spin(const struct rf_site *own, bool is_unchanged)
{
    uint64_t arrivals = probe_turn_arrivals(self->site);
    shared.wanted_count = 0;
    /* A loop that counts its tries may have a million to get through. */
    want(self->site, is_unchanged || own->kind == RF_SITE_PAUSE ? periods[0] : COUNTING_PERIOD,
         SPIN_TICK_NS);
    bool writes = false;
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = probe_count_armed();
             i-- > 0 && shared.wanted_count < COUNT_OF(periods);) {
            uint32_t site = SCRATCH->armed[i];
            const struct site_state *state = &SCRATCH->sites[site];
            if (!is_in_loop(site, arrivals / 8) || state->seen_at < last_move ||
                !state->last_address || probe_is_own_stack(state->last_address))
                continue;
            writes |= shared.sites[site].access & RF_WRITE;
            if (pass == 1 && writes && site != self->site)
                want(site, periods[shared.wanted_count], SPIN_TICK_NS);
        }
    }
    end_wanting();
}

/* Picks the coldest site that the turn keeps passing, as a patch there costs least. */
static void report_long_turn(void)
{
    uint64_t slices = LONG_TURN / SLICE, fewest = NEVER;
    uint32_t coldest = 0;
    for (uint32_t i = 0; i < probe_count_armed(); i++) {
        uint32_t site = SCRATCH->armed[i];
        if (is_in_loop(site, slices * 4) && probe_turn_arrivals(site) < fewest &&
            SCRATCH->sites[site].seen_at >= samples - samples / 16) {
            coldest = site;
            fewest = probe_turn_arrivals(site);
        }
    }
    if (!coldest)
        return;
    shared.wanted_count = 0;
    want(coldest, fewest / slices | 1, SLICE_NS);
    end_wanting();
}

void spin_stop_run(void)
{
    shared.wanted_count = 0;
    FIBER_EACH(fiber, &fiber_all, in_all) {
        uint32_t site = fiber->last_locked_site;
        if (sched_has_ready() && fiber->state <= RF_READY && site && !probe_is_yield_site(site) &&
            shared.wanted_count < COUNT_OF(periods))
            want(site, periods[shared.wanted_count], SPIN_TICK_NS);
    }
    run_end(shared.wanted_count ? RF_END_MUST_YIELD : RF_END_STOPPED, (struct rf_ending){ 0 });
}

static bool looks_like_spin(const struct rf_site *site, struct site_state *state, uint64_t address)
{
    uint64_t arrivals = probe_turn_arrivals(self->site);
    if (arrivals < WATCH_FROM)
        return false;
    uint64_t hash = spin_hash_thread();
    state->repeats = hash == state->last_hash ? state->repeats + 1 : 0;
    state->last_hash = hash;
    if (state->repeats >= SAME_SAMPLES && state->seen_at > last_move)
        return true;
    if (!sched_has_rivals())
        return false;
    if (site->kind == RF_SITE_PAUSE)
        return arrivals >= PAUSES_OF_A_SPIN;
    /* A loop that counts its tries: it rereads shared memory and goes nowhere new. */
    return arrivals >= REREADS_OF_A_SPIN && site->access == RF_READ &&
           !probe_is_own_stack(address) && last_move < samples / 2;
}

void spin_sample(const struct rf_site *site, uint64_t address)
{
    struct site_state *state = &SCRATCH->sites[self->site];
    samples++;
    if (site->access & RF_LOCKED)
        self->last_locked_site = self->site;
    if (state->last_address != address && probe_turn_arrivals(self->site) > 1)
        last_move = samples;
    state->last_address = address;
    if (looks_like_spin(site, state, address) && !probe_is_yield_site(self->site))
        report_spin(site, state->repeats >= SAME_SAMPLES);
    state->seen_at = samples;
    if (run_result.work - work_at_start >= LONG_TURN && sched_has_rivals()) {
        report_long_turn();
        work_at_start += LONG_TURN / 4;
    }
}
