#include "agent/hold.h"

#include "agent/clock.h"
#include "agent/debug.h"
#include "agent/probe.h"
#include "agent/process.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/store_buffer.h"

#define MAX_CALLS_PER_HOLD 100000

enum role { ROLE_HOLD, ROLE_CONDITION, ROLE_BUFFER, ROLE_MARK };

/* A point of the plan, in a list with the others at its site. */
struct watch {
    const struct rf_point *point;
    uint32_t next;
    uint16_t owner; /* the slowdown's or mark's index */
    uint8_t role;
};

static COMMON struct watch watches[1 + 3 * RF_MAX_SLOWDOWNS + RF_MAX_LISTED];
static COMMON bool met[RF_MAX_SLOWDOWNS];

static RUN const struct rf_slowdown *slowdowns;
static RUN uint64_t calls;
static RUN uint32_t watch_count;
static RUN uint32_t first_stop_watch;
static RUN struct list held; /* oldest first */

static void add_watch(const struct rf_point *point, enum role role, uint32_t owner, uint32_t *list)
{
    watches[++watch_count] = (struct watch){ point, *list, (uint16_t)owner, role };
    *list = watch_count;
}

static void watch_site(const struct rf_point *point, enum role role, uint32_t owner)
{
    add_watch(point, role, owner, &probe_watch(point->site)->first_watch);
}

void hold_start(const struct rf_plan *plan)
{
    slowdowns = plan->walk.kind ? shared.walked : &shared.slowdowns[plan->first_slowdown];
    /* Backwards, so that each site's list is in the plan's order. */
    for (uint32_t i = plan->slowdowns; i-- > 0;) {
        const struct rf_slowdown *slowdown = &slowdowns[i];
        met[i] = false;
        watch_site(&slowdown->at, ROLE_HOLD, i);
        if (slowdown->buffered.site)
            watch_site(&slowdown->buffered, ROLE_BUFFER, i);
        if (slowdown->until == RF_UNTIL_STOPS)
            add_watch(&slowdown->other, ROLE_CONDITION, i, &first_stop_watch);
        else if (slowdown->until != RF_UNTIL_IDLE)
            watch_site(&slowdown->other, ROLE_CONDITION, i);
    }
    for (uint32_t i = 0; (plan->flags & RF_PLAN_MARKS) && i < shared.mark_count; i++)
        watch_site(&shared.marks[i], ROLE_MARK, i);
}

static bool concerns_self(const struct watch *watch)
{
    if (watch->point->thread != THREAD_ANY)
        return watch->point->thread == self->id;
    return watch->role != ROLE_HOLD || slowdowns[watch->owner].other.thread != self->id;
}

static bool is_due(const struct watch *watch, uint64_t arrival)
{
    return watch->point->arrival == arrival && concerns_self(watch);
}

static uint64_t expiry_ns(const struct fiber *fiber)
{
    return clock_add(fiber->held_at_ns, slowdowns[fiber->slowdown].limit_ns);
}

static void count_stall(struct fiber *fiber)
{
    fiber->stall_ns += clock_now_ns - fiber->held_at_ns;
    run_result.stall_ns = MAX(run_result.stall_ns, fiber->stall_ns);
}

void hold_forget(struct fiber *fiber)
{
    if (fiber->state == RF_HELD)
        count_stall(fiber);
}

void hold_release(struct fiber *fiber)
{
    list_remove(&fiber->in_queue);
    count_stall(fiber);
    sched_make_urgent(fiber);
}

static void meet_condition(uint32_t index)
{
    met[index] = true;
    FIBER_EACH(fiber, &held, in_queue) {
        if (fiber->slowdown == index) {
            run_result.holds_met++;
            hold_release(fiber);
        }
    }
}

void hold_self(uint32_t index)
{
    self->state = RF_HELD;
    self->slowdown = index;
    self->held_at_ns = clock_now_ns;
    self->held_at_call = calls;
    list_append(&held, &self->in_queue);
    run_result.holds_begun++;
    clock_expect_hold(expiry_ns(self));
    const struct rf_site *site = &shared.sites[self->site];
    struct rf_event *event =
        record_event(RF_EVENT_HELD, site->kind == RF_SITE_ACCESS ? probe_address(site) : 0, index);
    if (event) {
        event->access = site->access;
        event->before = site->size;
    }
    debug_note_hold(RF_DEBUG_HELD, index);
    store_buffer_hide(index);
    sched_note_progress();
    sched_run_others();
    store_buffer_drain(self);
    record_event(RF_EVENT_RELEASED, 0, index);
    self->was_held = true;
    debug_note_hold(RF_DEBUG_RELEASED, index);
}

static void stop_at_mark(uint32_t index)
{
    run_describe_threads(false);
    sys_ask(RF_ASK_MARK, index, 0, 0);
}

/* Acts on all but a hold, which it returns. */
static const struct watch *act_on_watches(uint32_t site, uint64_t arrival,
                                          const struct watch **buffer)
{
    const struct watch *hold = NULL;
    for (uint32_t i = probe_watch(site)->first_watch; i; i = watches[i].next) {
        const struct watch *watch = &watches[i];
        if (!is_due(watch, arrival))
            continue;
        if (watch->role == ROLE_MARK)
            stop_at_mark(watch->owner);
        else if (watch->role == ROLE_BUFFER)
            *buffer = watch;
        else if (watch->role == ROLE_HOLD)
            hold = hold || met[watch->owner] ? hold : watch;
        else if (slowdowns[watch->owner].until == RF_UNTIL_ARRIVES)
            meet_condition(watch->owner);
        else
            self->passing = site + 1;
    }
    return hold;
}

bool hold_arrive(uint32_t site, uint64_t arrival)
{
    uint16_t met_before = run_result.holds_met;
    const struct watch *buffer = NULL;
    const struct watch *hold = act_on_watches(site, arrival, &buffer);
    bool gives_way = hold || run_result.holds_met != met_before;
    if (hold)
        hold_self(hold->owner);
    else if (gives_way)
        sched_preempt();
    if (buffer)
        store_buffer_open(buffer->owner);
    return gives_way;
}

uint64_t hold_arrivals_to_next(uint32_t site, uint64_t arrival)
{
    uint64_t nearest = NEVER;
    for (uint32_t i = probe_watch(site)->first_watch; i; i = watches[i].next)
        if (watches[i].point->arrival > arrival && concerns_self(&watches[i]))
            nearest = MIN(nearest, watches[i].point->arrival - arrival);
    return nearest;
}

void hold_passed(void)
{
    if (!self->passing)
        return;
    uint32_t site = self->passing - 1;
    self->passing = 0;
    for (uint32_t i = probe_watch(site)->first_watch; i; i = watches[i].next)
        if (watches[i].role == ROLE_CONDITION && is_due(&watches[i], self->arrival))
            meet_condition(watches[i].owner);
}

void hold_note_stop(void)
{
    /* A system call that blocks has been passed as far as it can be. */
    if (self->state != RF_READY)
        hold_passed();
    self->stops++;
    for (uint32_t i = first_stop_watch; i; i = watches[i].next)
        if (is_due(&watches[i], self->stops))
            meet_condition(watches[i].owner);
}

const struct list *hold_threads(void)
{
    return &held;
}

bool hold_any(void)
{
    return held.len > 0;
}

bool hold_end_oldest_short_of(uint64_t deadline_ns)
{
    FIBER_EACH(fiber, &held, in_queue) {
        /* No store stays buffered while the machine sleeps. */
        if (deadline_ns == NEVER || expiry_ns(fiber) < deadline_ns ||
            store_buffer_is_hiding(fiber)) {
            hold_release(fiber);
            return true;
        }
    }
    return false;
}

uint64_t hold_end_expired(void)
{
    uint64_t next = NEVER;
    FIBER_EACH(fiber, &held, in_queue) {
        if (expiry_ns(fiber) <= clock_now_ns)
            hold_release(fiber);
        else
            next = MIN(next, expiry_ns(fiber));
    }
    return next;
}

void hold_count_call(void)
{
    struct fiber *oldest = FIBER_FIRST(&held, in_queue);
    calls++;
    if (oldest && calls - oldest->held_at_call > MAX_CALLS_PER_HOLD)
        hold_release(oldest);
}

void hold_finish(void)
{
    FIBER_EACH(fiber, &held, in_queue)
        count_stall(fiber);
}
