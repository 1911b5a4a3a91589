#include "agent/run.h"

#include <linux/sched.h>

#include "agent/clock.h"
#include "agent/descriptor.h"
#include "agent/futex.h"
#include "agent/hold.h"
#include "agent/host.h"
#include "agent/probe.h"
#include "agent/record.h"
#include "agent/rewind.h"
#include "agent/walk.h"

RUN uint32_t run_flags;
RUN struct rf_result run_result;

static RUN bool has_snapshot;

static KEPT bool leaving_for_snapshot;

bool run_has_snapshot(void)
{
    return has_snapshot;
}

void run_need_snapshot(void)
{
    if (has_snapshot)
        return;
    has_snapshot = true;
    leaving_for_snapshot = true;
    fiber_save_first();
    fiber_leave();
}

void run_start(void)
{
    if (run_result.flags & RF_RAN_CONCURRENTLY)
        return;
    const struct rf_plan *plan = &shared.plans[shared.finished];
    run_result.flags |= RF_RAN_CONCURRENTLY;
    run_flags = plan->flags;
    probe_start(plan);
    hold_start(plan);
    walk_start(&plan->walk);
}

void run_spoil(void)
{
    if (has_snapshot && host_is_runner())
        run_result.flags |= RF_SPOILED;
}

static void describe(const struct fiber *fiber, struct rf_thread *thread)
{
    *thread = (struct rf_thread){ .regs = fiber->regs,
                                  .id = fiber->id,
                                  .state = fiber->state,
                                  .real_pid = fiber->process->host->real_pid,
                                  .pid = fiber->process->pid,
                                  .tid = fiber->tid,
                                  .fs_base = fiber->fs_base,
                                  .regs_at = (uint64_t)&fiber->regs,
                                  .vectors_at = (uint64_t)fiber->vector_state };
    __builtin_memcpy(thread->name, fiber->name, sizeof thread->name);
    if (fiber->state != RF_PARKED)
        return;
    thread->wait = fiber->wait;
    thread->waits_on = fiber->waits_on;
    thread->timed = fiber->deadline != NEVER;
    const struct fiber *blocker = futex_blocker(fiber);
    if (blocker) {
        thread->blocker = blocker->id;
        thread->joins = blocker->clear_tid == fiber->waits_on;
    }
}

uint32_t run_describe_threads(bool all)
{
    uint32_t count = 0;
    if (shared.debug.is_on)
        fiber_save_vectors();
    if (self->in_all.list == &fiber_all || fiber_all.len == 0)
        describe(self, &BULK->threads[count++]);
    FIBER_EACH(fiber, &fiber_all, in_all)
        if (all && fiber != self)
            describe(fiber, &BULK->threads[count++]);
    return count;
}

static bool passed(enum rf_end end, const struct rf_ending *ending)
{
    return end == RF_END_EXIT && shared.setting.ok_exit[ending->code];
}

void run_end(enum rf_end end, struct rf_ending ending)
{
    record_settle();
    probe_end_turn();
    hold_finish();
    run_trace(end + ((uint64_t)ending.code << 8));
    run_result.end = end;
    run_result.now_ns = clock_now_ns;
    run_result.threads = fiber_count_created();
    ending.site = self->site;
    ending.in_child = !process_is_first(self->process);
    /* The daemon may want the threads of the run that it gets to look at. */
    uint32_t needs_daemon = RF_SPOILED | RF_WROTE_SCRATCH;
    struct rf_plan *plan = &shared.plans[shared.finished];
    if (!passed(end, &ending) || (run_result.flags & needs_daemon) || !has_snapshot)
        plan->flags |= RF_PLAN_LAST;
    if (plan->flags & RF_PLAN_LAST) {
        ending.threads = run_describe_threads(true);
        shared.ending = ending;
    }
    run_result.flags |= shared.results[shared.finished].flags & RF_NEW_CODE;
    shared.results[shared.finished] = run_result;
    fiber_leave();
}

void run_refuse(enum rf_refusal why, long call_number)
{
    run_end(RF_END_UNSUPPORTED, (struct rf_ending){ .code = why, .detail = (uint32_t)call_number });
}

/* The template stays in this loop, and each runner leaves it. */
static void serve_as_template(void)
{
    for (;;) {
        sys_ask(RF_ASK_FORK, 0, 0, 0);
        long child = SYS(clone, CLONE_PARENT | 17 /* SIGCHLD */);
        if (child == 0)
            return;
        if (child < 0)
            sys_broken(RF_BROKEN_FORK, child);
    }
}

void run_control(struct fiber *first)
{
    host_run(first);
    if (leaving_for_snapshot) {
        rewind_note_snapshot();
        if (shared.setting.forks) {
            serve_as_template();
            rewind_begin_runner();
        }
        host_become_runner();
        host_run(fiber_restore_first());
    }
    for (;;) {
        /* Now, so that no lock or port is held while the daemon looks, or tries the run elsewhere.
         */
        descriptor_rewind();
        if (shared.plans[shared.finished++].flags & RF_PLAN_LAST)
            sys_ask(RF_ASK_BATCH, 0, 0, 0);
        rewind_to_snapshot();
        host_run(fiber_restore_first());
    }
}
