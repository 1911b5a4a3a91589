#include "agent/sched.h"

#include "agent/client.h"
#include "agent/clock.h"
#include "agent/futex.h"
#include "agent/hold.h"
#include "agent/probe.h"
#include "agent/readiness.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/signals.h"
#include "agent/store_buffer.h"
#include "agent/timer.h"
#include "agent/walk.h"

/* Prime, so that it does not fall into step with a loop. */
#define CALLS_PER_TURN 61
/* Rounds of the queue after which threads that only yield count as unable to run: a few if they
 * come back unchanged, more if they count their spins. */
#define UNCHANGED_ROUNDS 4
#define IDLE_ROUNDS 256
#define ROUNDS_PER_DIGEST 64
/* Timeouts in a row after which a thread counts as a periodic timer. */
#define PERIODIC_TIMEOUTS 100
#define JUMPS_PER_CHECK 64
/* How time passes for a loop that watches a coarse clock: ever faster, up to a limit. */
#define WATCHED_NS_PER_YIELD 100000
#define MAX_WATCHED_JUMP_NS 250000000

static RUN struct list ready, stopped, sleepers;
static RUN struct link *last_urgent;
static RUN uint64_t idle_yields, unchanged_yields, clock_jumps;
static RUN uint64_t yields, clock_read_at; /* 1 + the yields before the last read */
static RUN uint64_t digests[16];
static RUN uint32_t digest_count;

void sched_note_progress(void)
{
    idle_yields = unchanged_yields = 0;
}

void sched_note_clock_read(void)
{
    clock_read_at = yields + 1;
}

void sched_make_ready(struct fiber *fiber)
{
    fiber->state = RF_READY;
    list_append(&ready, &fiber->in_queue);
}

void sched_make_urgent(struct fiber *fiber)
{
    fiber->state = RF_READY;
    list_insert_after(&ready, last_urgent, &fiber->in_queue);
    last_urgent = &fiber->in_queue;
    sched_note_progress();
}

bool sched_has_ready(void)
{
    return ready.len > 0;
}

bool sched_has_rivals(void)
{
    return ready.len || hold_any() || clock_next_deadline() != NEVER;
}

static _Noreturn void end_stuck(enum rf_end end)
{
    if (!futex_has_cycle())
        client_check_for_deaf_server();
    run_end(end, (struct rf_ending){ 0 });
}

static bool is_past_time_limit(void)
{
    return shared.time_limit_ns && clock_now_ns >= shared.time_limit_ns + run_result.stall_ns;
}

/* Threads that wake only to go back to sleep must not hide that the others never will. */
static void check_only_timers_run(void)
{
    if (futex_has_cycle())
        end_stuck(RF_END_DEADLOCK);
    if (!is_past_time_limit())
        return;
    bool blocked = false;
    FIBER_EACH(fiber, &fiber_all, in_all) {
        if (fiber->state != RF_PARKED)
            continue;
        if (fiber->deadline != NEVER && fiber->timeouts < PERIODIC_TIMEOUTS)
            return;
        blocked |= fiber->deadline == NEVER && fiber->wait == RF_WAIT_FUTEX;
    }
    if (!timer_any_single())
        end_stuck(blocked && !ready.len ? RF_END_DEADLOCK : RF_END_HANG);
}

/* A loop that comes back unchanged may yet be waiting for time() to move on, a deadline that the
 * agent cannot see. */
static uint64_t limit_for_clock_watchers(void)
{
    if (!ready.len || !clock_read_at || yields - clock_read_at + 1 > 2 * ready.len ||
        is_past_time_limit())
        return NEVER;
    return clock_now_ns + MIN(unchanged_yields * WATCHED_NS_PER_YIELD, MAX_WATCHED_JUMP_NS);
}

/* With no thread able to get further, lets the next thing happen. False if nothing is left. */
static bool let_time_pass(void)
{
    if (readiness_settle() || client_start_if_due() || (!hold_any() && client_stop_server_if_due()))
        return true;
    uint64_t deadline = clock_next_deadline();
    if (hold_end_oldest_short_of(deadline))
        return true;
    client_check_for_idle_server(deadline);
    uint64_t watched = limit_for_clock_watchers();
    deadline = MIN(deadline, watched);
    if (deadline == NEVER)
        return false;
    if (++clock_jumps % JUMPS_PER_CHECK == 0)
        check_only_timers_run();
    /* Threads that spin meanwhile use it. */
    (ready.len ? clock_advance : clock_jump)(deadline - MIN(deadline, clock_now_ns));
    return true;
}

/* True if no other thread is ready. */
static bool set_stopped_aside(void)
{
    for (struct fiber *next; (next = FIBER_FIRST(&ready, in_queue)) && next->process->is_stopped;) {
        list_remove(&next->in_queue);
        list_append(&stopped, &next->in_queue);
        last_urgent = last_urgent == &next->in_queue ? NULL : last_urgent;
    }
    return !ready.len;
}

void sched_continue(const struct process *process)
{
    FIBER_EACH(fiber, &stopped, in_queue) {
        if (fiber->process == process) {
            list_remove(&fiber->in_queue);
            sched_make_ready(fiber);
        }
    }
}

void sched_run_others(void)
{
    record_settle();
    probe_end_turn();
    store_buffer_close();
    readiness_tell_others(false);
    while (set_stopped_aside()) {
        if (readiness_tell_others(true) || walk_choose_next() || let_time_pass())
            continue;
        if (readiness_awaits_outside())
            run_refuse(RF_WAITS_OUTSIDE, 0);
        end_stuck(RF_END_DEADLOCK);
    }
    struct fiber *next = FIBER_FIRST(&ready, in_queue);
    list_remove(&next->in_queue);
    last_urgent = NULL;
    next->state = RF_RUNNING;
    if (next != self) {
        run_trace(next->id);
        fiber_switch(next);
    }
}

void sched_preempt(void)
{
    if (!last_urgent)
        return;
    sched_make_urgent(self);
    sched_run_others();
}

void sched_wake(struct fiber *fiber, enum wake why)
{
    list_remove(&fiber->in_waiters);
    list_remove(&fiber->in_sleepers);
    fiber->wake = why;
    /* Past the limit every wake-up counts, since Go's threads pass its timers among them. */
    fiber->timeouts = why == WAKE_TIMED_OUT || is_past_time_limit() ? fiber->timeouts + 1 : 0;
    sched_make_ready(fiber);
    sched_note_progress();
}

uint64_t sched_wake_sleepers(void)
{
    FIBER_EACH(fiber, &sleepers, in_sleepers) {
        if (fiber->deadline > clock_now_ns)
            return fiber->deadline;
        sched_wake(fiber, WAKE_TIMED_OUT);
    }
    return NEVER;
}

static void join_sleepers(void)
{
    struct link *before = sleepers.last;
    while (before && LIST_ITEM(before, struct fiber, in_sleepers)->deadline > self->deadline)
        before = before->previous;
    list_insert_after(&sleepers, before, &self->in_sleepers);
    clock_expect(self->deadline);
}

enum wake sched_park(enum rf_wait wait, uint64_t waits_on, uint64_t deadline_ns)
{
    if (signals_are_due() || deadline_ns <= clock_now_ns) {
        list_remove(&self->in_waiters);
        return signals_are_due() ? WAKE_INTERRUPTED : WAKE_TIMED_OUT;
    }
    self->state = RF_PARKED;
    self->wait = wait;
    self->waits_on = waits_on;
    self->deadline = deadline_ns;
    if (deadline_ns != NEVER)
        join_sleepers();
    record_event(RF_EVENT_PARK, waits_on, 0);
    hold_note_stop();
    sched_run_others();
    return self->wake;
}

void sched_remove(struct fiber *fiber)
{
    if (last_urgent == &fiber->in_queue)
        last_urgent = last_urgent->previous;
    hold_forget(fiber);
    store_buffer_drain(fiber);
    list_remove(&fiber->in_queue);
    list_remove(&fiber->in_waiters);
    list_remove(&fiber->in_sleepers);
    fiber_delete(fiber);
}

void sched_end_thread(void)
{
    hold_note_stop();
    probe_forget_thread();
    fiber_delete(self);
    sched_run_others();
    __builtin_unreachable();
}

/* Registers can repeat while memory counts on, so a hang needs all memory to repeat too. */
static void check_for_hang(void)
{
    uint64_t rounds = unchanged_yields / ready.len;
    if (rounds < (uint64_t)ROUNDS_PER_DIGEST << (digest_count / COUNT_OF(digests)))
        return;
    uint64_t digest = sys_ask(RF_ASK_DIGEST, 0, 0, 0);
    for (size_t i = 0; i < COUNT_OF(digests); i++) {
        if (digests[i] != digest)
            continue;
        FIBER_EACH(fiber, &ready, in_queue)
            fiber->state = RF_SPINNING;
        end_stuck(RF_END_HANG);
    }
    digests[digest_count++ % COUNT_OF(digests)] = digest;
    unchanged_yields = 0;
}

void sched_yield_turn(bool unchanged)
{
    yields++;
    idle_yields++;
    unchanged_yields = unchanged ? unchanged_yields + 1 : 0;
    sched_make_ready(self);
    hold_note_stop();
    /* Those that could run only wait for the rest, so a walk has its next choice to make. */
    if (idle_yields >= ready.len)
        walk_choose_next();
    if (unchanged_yields >= UNCHANGED_ROUNDS * ready.len) {
        if (!readiness_tell_others(true) && !let_time_pass())
            check_for_hang();
    } else if (idle_yields >= IDLE_ROUNDS * ready.len) {
        hold_end_oldest_short_of(clock_next_deadline());
    }
    sched_run_others();
}

void sched_count_call(void)
{
    hold_count_call();
    if (++self->calls % CALLS_PER_TURN != 0)
        return;
    client_count_turn();
    readiness_tell_others(true);
    if (!ready.len && !hold_any())
        return;
    /* This yield says nothing about whether the thread is getting anywhere. */
    idle_yields++;
    sched_make_ready(self);
    hold_note_stop();
    if (idle_yields >= IDLE_ROUNDS * ready.len)
        hold_end_oldest_short_of(clock_next_deadline());
    sched_run_others();
}
