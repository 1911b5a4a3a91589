#include "agent/dispatch.h"

#include "agent/clock.h"
#include "agent/debug.h"
#include "agent/heap.h"
#include "agent/hold.h"
#include "agent/identity.h"
#include "agent/probe.h"
#include "agent/process.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/signals.h"
#include "agent/syscalls.h"

#define FLAG_CARRY 0x1
#define FLAGS_ARITHMETIC 0x8d5

static uint64_t look_up(uint64_t key)
{
    for (uint64_t at = rf_lookup_start(key);; at += sizeof(struct rf_lookup)) {
        at &= shared.slots.lookup_mask;
        const struct rf_lookup *entry = &shared.lookup[at / sizeof *entry];
        if (entry->key == key || entry->key == 0)
            return entry->target;
    }
}

static bool is_relocated(void)
{
    return (run_flags & RF_PLAN_RELOCATED) && !self->process->is_foreign;
}

/* The code that carries on from the thread's rip in this kind of run. */
static uint64_t code_for_rip(void)
{
    uint64_t rip = self->regs.rip;
    if (self->process->is_foreign && rip < RF_BASE)
        return rip;
    if (is_relocated())
        return look_up(rip) ?: sys_ask(RF_ASK_RELOCATE, rip, 0, 0);
    return look_up(rip | RF_LOOKUP_PATCHED) ?: rip;
}

/* `resume` is the quick way to the thread's rip, if there is one. */
static uint64_t carry_on(uint64_t resume)
{
    debug_note_going_on();
    sched_preempt();
    if (signals_deliver() || !resume || is_relocated())
        return code_for_rip();
    return resume;
}

static void read_time_stamp(const struct rf_site *site)
{
    uint64_t *r = self->regs.r;
    uint64_t cycles = clock_read_cycles();
    r[RF_RAX] = (uint32_t)cycles;
    r[RF_RDX] = cycles >> 32;
    if (site->kind == RF_SITE_RDTSCP)
        r[RF_RCX] = 0;
    sched_count_call();
}

static void read_random(const struct rf_site *site)
{
    uint64_t *to = &self->regs.r[site->base];
    if (site->size == sizeof(uint32_t))
        *to = 0;
    identity_fill_random((uint64_t)to, site->size);
    self->regs.flags = (self->regs.flags & ~(uint64_t)FLAGS_ARITHMETIC) | FLAG_CARRY;
}

static uint64_t emulate_instruction(const struct rf_site *site, uint64_t resume)
{
    uint64_t next = site->address + site->length;
    if (site->kind == RF_SITE_SYSCALL) {
        syscalls_serve();
    } else {
        if (site->kind == RF_SITE_RDRAND)
            read_random(site);
        else
            read_time_stamp(site);
        self->regs.rip = next;
    }
    hold_passed();
    return carry_on(self->regs.rip == next ? resume : 0);
}

/* glibc sets its allocator up in the first call, without a lock, counting on that to come before
 * the second thread. So the first call runs for real, returns to the hook, and is made again. */
static bool primes_allocator(const struct rf_site *site)
{
    static enum { UNPRIMED, PRIMING, PRIMED } state;
    static struct rf_regs caller;
    if (state == PRIMING && self->regs.r[RF_RSP] == caller.r[RF_RSP] - sizeof(uint64_t)) {
        self->regs = caller;
        state = PRIMED;
    }
    if (state != UNPRIMED || site->kind == RF_SITE_FREE || site->kind == RF_SITE_USABLE_SIZE)
        return false;
    state = PRIMING;
    caller = self->regs;
    self->regs.r[RF_RSP] -= 2 * sizeof(uint64_t);
    return POKE(self->regs.r[RF_RSP], &site->address);
}

static uint64_t emulate_allocator(const struct rf_site *site, uint64_t resume)
{
    if (primes_allocator(site) || !heap_serve(site->kind)) {
        hold_passed();
        return resume;
    }
    /* A real return keeps the processor's return predictor in step. */
    if (!is_relocated() && !self->passing)
        return (uint64_t)entry_return;
    PEEK(&self->regs.rip, self->regs.r[RF_RSP]);
    self->regs.r[RF_RSP] += sizeof(uint64_t);
    hold_passed();
    return carry_on(0);
}

static uint64_t execute_instruction(const struct rf_site *site, uint64_t resume)
{
    probe_observe(site);
    if (self->passing && site->step)
        return RF_CACHE + site->step;
    if (self->passing) { /* a branch, which cannot be stepped: it passes as it arrives */
        hold_passed();
        sched_preempt();
    }
    return resume;
}

static uint64_t enter_at_site(uint32_t index)
{
    /* A copy: site 0 changes, and other threads may run before this one goes on. */
    const struct rf_site site = shared.sites[index];
    uint64_t resume = shared.slots.resume ? RF_CACHE + shared.slots.resume : 0;
    self->regs.rip = site.address;
    self->site = index;
    if (probe_arrive(index) && signals_deliver()) {
        hold_passed();
        return code_for_rip();
    }
    if (site.kind >= RF_SITE_MALLOC)
        return emulate_allocator(&site, resume);
    if (site.kind >= RF_SITE_SYSCALL)
        return emulate_instruction(&site, resume);
    return execute_instruction(&site, resume);
}

static uint64_t serve_entry(void)
{
    uint32_t site = shared.slots.site;
    record_settle();
    switch (site) {
    case RF_ENTER_MISS:
        return sys_ask(RF_ASK_RELOCATE, shared.slots.target, 0, 0);
    case RF_ENTER_FAULT:
        self->regs.rip = shared.slots.target;
        self->site = 0;
        signals_raise_fault(&shared.fault);
        hold_passed();
        return carry_on(0);
    case RF_ENTER_PASSED:
        self->regs.rip += shared.sites[self->site].length;
        hold_passed();
        return carry_on(0);
    case RF_ENTER_DEBUG:
        self->regs.rip = shared.slots.target ?: self->regs.rip;
        debug_stop(RF_DEBUG_ENTERED, 0);
        return shared.debug.going_to;
    default:
        return enter_at_site(site);
    }
}

uint64_t dispatch_entry(void)
{
    return debug_way_out(serve_entry());
}

void dispatch_begin(void)
{
    if (self->set_tid)
        POKE(self->set_tid, &self->tid);
    self->set_tid = 0;
    entry_leave(debug_way_out(carry_on(0)));
}
