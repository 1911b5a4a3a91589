/* Carries out slowdowns on real threads. Any number of threads and processes run this at once. Its
 * frames are small, because a goroutine has only a few hundred bytes of stack to spare. */
#include <asm/errno.h>
#include <linux/futex.h>
#include <linux/time.h>
#include <linux/uio.h>
#include <stdbool.h>

#include "agent/live/abi.h"
#include "agent/live/call.h"

#define LIVE ((struct rf_live *)RF_LIVE_SHARED)
#define SITES ((const struct rf_live_site *)RF_LIVE_SITES)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)

void delay_probe(struct rf_regs *regs, uint32_t index);

static struct rf_live_thread *own_record(void)
{
    struct rf_live_thread *self;
    __asm__("mov %%gs:%c1, %0" : "=r"(self) : "i"(offsetof(struct rf_live_thread, address)));
    return self;
}

static uint64_t now_ns(void)
{
    struct timespec now = { 0 };
    call(__NR_clock_gettime, CLOCK_MONOTONIC, (long)&now, 0, 0, 0, 0);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

static void leave_sighting(const struct rf_regs *regs, uint32_t index, uint64_t held)
{
    struct rf_live_sighting *sighting = &LIVE->sightings[ADD(LIVE->sighted, 1) % RF_LIVE_SIGHTINGS];
    for (int i = 0; i < RF_NO_REGISTER; i++)
        ((volatile uint64_t *)sighting->regs.r)[i] = regs->r[i];
    sighting->regs.rip = regs->rip;
    sighting->thread = own_record()->id;
    sighting->slowdown = index;
    sighting->held = held;
    sighting->access = 0;
    long tid = call(__NR_gettid, 0, 0, 0, 0, 0, 0);
    /* The kernel copies, because it stops short where the stack ends. */
    struct iovec to = { sighting->stack, RF_LIVE_STACK_BYTES };
    struct iovec from = { (void *)regs->r[RF_RSP], RF_LIVE_STACK_BYTES };
    long copied = call(__NR_process_vm_readv, tid, (long)&to, 1, (long)&from, 1, 0);
    sighting->stack_bytes = copied > 0 ? (uint32_t)copied : 0;
}

/* The caller has set the state, and whoever ends the wait early clears it. */
static void wait_out(struct rf_live_thread *self, uint32_t state, uint64_t limit_ns)
{
    uint64_t end_ns = self->since_ns + limit_ns + LIVE->slack_ns;
    struct timespec end = { (long)(end_ns / SECOND_NS), (long)(end_ns % SECOND_NS) };
    while (LOAD(self->state) == state) {
        long result = call(__NR_futex, (long)&self->state, FUTEX_WAIT_BITSET, state, (long)&end, 0,
                           FUTEX_BITSET_MATCH_ANY);
        if (result != 0 && result != -EINTR)
            break;
    }
    STORE(self->state, RF_LIVE_RUNNING);
    self->stall_ns += now_ns() - self->since_ns;
    self->registers = 0;
}

static void begin_wait(struct rf_live_thread *self, const struct rf_regs *regs, uint32_t state)
{
    self->registers = (uint64_t)regs;
    self->since_ns = now_ns();
    self->ticket = ADD(LIVE->tickets, 1) + 1;
    STORE(self->state, state);
}

static void hold(struct rf_live_thread *self, const struct rf_regs *regs, uint32_t index)
{
    const struct rf_live_slowdown *slowdown = &LIVE->slowdowns[index];
    uint64_t limit_ns = slowdown->limit_ns;
    /* Delaying both sides of a race by the same time would change nothing. */
    bool is_exclusive = !slowdown->at.thread && !slowdown->other.thread && !LIVE->slack_ns;
    if (ADD(LIVE->holding, 1) == 0 || !is_exclusive) {
        ADD(LIVE->holds_begun, 1);
        if (limit_ns < RF_LIVE_SPIN_NS && !LIVE->slack_ns) {
            rf_live_spin(limit_ns * LIVE->rounds_per_ms / 1000000);
            self->stall_ns += limit_ns;
        } else {
            leave_sighting(regs, index, self->id);
            self->slowdown = index;
            begin_wait(self, regs, RF_LIVE_HELD);
            /* Pairs with meet(): either it sees our state, or we see its flag. */
            if (LOAD(slowdown->is_met))
                STORE(self->state, RF_LIVE_RUNNING);
            wait_out(self, RF_LIVE_HELD, limit_ns);
        }
    }
    ADD(LIVE->holding, -1);
}

static void meet(struct rf_live_thread *self, const struct rf_regs *regs, uint32_t index)
{
    bool has_released = false;
    STORE(LIVE->slowdowns[index].is_met, true);
    for (uint32_t i = 0; i < LIVE->thread_count; i++) {
        struct rf_live_thread *thread = &LIVE->threads[i];
        if (LOAD(thread->state) != RF_LIVE_HELD || thread->slowdown != index)
            continue;
        if (!has_released)
            leave_sighting(regs, index, thread->id);
        has_released = true;
        STORE(thread->state, RF_LIVE_RUNNING);
        call(__NR_futex, (long)&thread->state, FUTEX_WAKE, 1, 0, 0, 0);
    }
    /* By the base policy the released thread runs ahead of this one. */
    if (has_released && LIVE->slack_ns) {
        begin_wait(self, regs, RF_LIVE_GIVING_WAY);
        wait_out(self, RF_LIVE_GIVING_WAY, 0);
    }
}

static void watch_condition(struct rf_live_thread *self, const struct rf_regs *regs, uint32_t index,
                            const struct rf_live_site *site, bool has_passed)
{
    const struct rf_live_slowdown *slowdown = &LIVE->slowdowns[index];
    uint64_t arrival = self->arrivals[index][1] += !has_passed;
    bool is_now = slowdown->until == RF_UNTIL_ARRIVES || site->passing == RF_LIVE_PASSES_AT_ONCE
                      ? !has_passed
                      : has_passed && site->passing == RF_LIVE_PASSES_AFTER;
    if (is_now && arrival == slowdown->other.arrival &&
        (!slowdown->other.thread || slowdown->other.thread == self->id))
        meet(self, regs, index);
}

static bool is_due(struct rf_live_thread *self, uint32_t index)
{
    struct rf_live_slowdown *slowdown = &LIVE->slowdowns[index];
    uint64_t arrival = ++self->arrivals[index][0];
    if (slowdown->at.thread ? slowdown->at.thread != self->id : slowdown->other.thread == self->id)
        return false;
    /* Only at powers of two, to keep threads from fighting over the cache line. */
    if (!(arrival & (arrival - 1)) && arrival > slowdown->most_arrivals)
        slowdown->most_arrivals = arrival;
    return (LIVE->repeats || arrival == slowdown->at.arrival) && !LOAD(slowdown->is_met);
}

void delay_probe(struct rf_regs *regs, uint32_t index)
{
    struct rf_live_thread *self = own_record();
    bool has_passed = index & RF_LIVE_PASSED;
    const struct rf_live_site *site = &SITES[index & ~RF_LIVE_PASSED];
    /* A thread that is not running is in a signal handler that interrupted its wait. */
    if (!LIVE->has_started || self->state != RF_LIVE_RUNNING)
        return;
    regs->rip = site->address;
    uint32_t due = RF_LIVE_MAX_SLOWDOWNS;
    for (uint32_t i = 0; i < LIVE->slowdown_count; i++) {
        if (LIVE->slowdowns[i].other.site == site->id)
            watch_condition(self, regs, i, site, has_passed);
        if (LIVE->slowdowns[i].at.site == site->id && !has_passed && is_due(self, i) && i < due)
            due = i;
    }
    if (due < RF_LIVE_MAX_SLOWDOWNS)
        hold(self, regs, due);
}
