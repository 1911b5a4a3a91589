#include "daemon/live/live_engine.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "daemon/campaign/shell.h"
#include "daemon/live/pacing.h"
#include "daemon/live/verdict.h"

/* A server that never goes quiet gets its client, and its SIGTERM, after this long. */
#define BUSY_SERVER_NS 200000000
#define SHUTDOWN_NS 2000000000
#define IDLE_SERVER_NS 2000000000
#define KEPT_OUTPUT_BYTES (16 << 20) /* of a server's */
#define MAX_LOOK_GAP_NS 5000000

struct errand {
    struct live_run *run;
    struct error *err;
    bool ok;
};

bool live_engine_open(struct live_engine *engine, const struct subject *subject,
                      const atomic_bool *cancel, struct error *err)
{
    *engine = (struct live_engine){ .subject = subject, .cancel = cancel };
    return workspace_create(&engine->workspace, subject, err);
}

void live_engine_close(struct live_engine *engine)
{
    if (engine->subject)
        workspace_remove(&engine->workspace);
    VEC_FREE(&engine->fence);
}

void live_outcome_free(struct live_outcome *outcome)
{
    failure_free(&outcome->failure);
    finding_free(&outcome->story);
    VEC_FREE(&outcome->deaths);
    *outcome = (struct live_outcome){ 0 };
}

static void name_listeners(struct live_run *run)
{
    for (size_t i = run->listeners.len; i-- > 0;) {
        struct listener *listener = &run->listeners.items[i];
        char *address =
            run->order->pace == PACE_SERVED
                ? fence_name_socket(&(struct tracee){ .pid = listener->thread }, listener->fd)
                : NULL;
        if (address)
            VEC_PUSH(&run->addresses, address);
        /* The call may not have been made yet. */
        if (address || ++listener->looks == LISTENER_MAX_LOOKS)
            VEC_REMOVE(&run->listeners, i);
    }
}

static void drop_old_output(int fd)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_size > KEPT_OUTPUT_BYTES)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  status.st_size - KEPT_OUTPUT_BYTES);
}

static bool change_plan(struct live_run *run, struct error *err)
{
    commons_set_plan(&run->supervisor.commons, run->order->plan);
    run->first_sighting = run->sighted_before;
    run->sighted_before = run->supervisor.commons.live->sighted;
    /* A server's stalls are counted plan by plan. */
    run->pacing.ended_stall_ns = 0;
    VEC_EACH(task, &run->supervisor.tasks)
        if ((*task)->record)
            (*task)->record->stall_ns = 0;
    for (int i = 0; i < 2; i++)
        drop_old_output(run->streams[i]);
    VEC_EACH(process, &run->supervisor.processes)
        if (!process_patch(*process, NULL, run->order->plan, NULL, err))
            return false;
    return true;
}

static bool attend_to_client(struct live_run *run, bool is_quiet, struct error *err)
{
    uint64_t waited_ns = os_now_ns() - run->stage_ns;
    if (run->stage == CLIENT_SERVER_TOLD && is_quiet && waited_ns > SHUTDOWN_NS)
        run->outcome->end = LIVE_ENDED; /* it need not mind SIGTERM */
    if (!run->outcome->has_listened || (!is_quiet && waited_ns < BUSY_SERVER_NS) ||
        (run->stage != CLIENT_AWAITED && run->stage != CLIENT_DONE))
        return true;
    run->stage_ns = os_now_ns();
    if (++run->stage == CLIENT_RUNS)
        return live_run_launch(run, live_run_target(run)->client, err);
    if (run->first_pid)
        kill(run->first_pid, SIGTERM);
    return true;
}

static bool look(struct live_run *run, struct error *err)
{
    const struct live_order *order = run->order;
    struct live_outcome *outcome = run->outcome;
    enum pacing_state state = pacing_look(run);
    name_listeners(run);
    if (!supervisor_notify(&run->supervisor, &(struct notice){ .kind = NOTICE_TICK }, err))
        return false;
    if (order->on_tick && order->on_tick(order->context, run) && !change_plan(run, err))
        return false;
    if (atomic_load(run->engine->cancel) ||
        (order->deadline_ns && os_now_ns() > order->deadline_ns))
        outcome->end = LIVE_CANCELLED;
    else if (state == PACING_DEADLOCKED)
        verdict_on_stuck(run, FAILURE_DEADLOCK);
    else if (order->timeout_ns && outcome->clock_ns > order->timeout_ns &&
             !(order->pace == PACE_SERVED && outcome->has_listened))
        verdict_on_stuck(run, FAILURE_HANG);
    else if (live_run_target(run)->client)
        return attend_to_client(run, state == PACING_QUIET, err);
    else if (order->ends_if_idle && outcome->has_listened && run->pacing.quiet_ns > IDLE_SERVER_NS)
        outcome->end = LIVE_IDLE;
    return true;
}

static bool follow(struct live_run *run, const struct ticker *ticker, struct error *err)
{
    run->pacing.looked_ns = os_now_ns();
    if (!live_run_launch(run, NULL, err))
        return false;
    pacing_note_progress(run);
    for (long period_ns = 0; run->outcome->end == LIVE_GOING;) {
        long wanted_ns = pacing_period_ns(run);
        bool was_interrupted;
        if (wanted_ns < period_ns || wanted_ns >= 2 * period_ns)
            ticker_set_period(ticker, period_ns = wanted_ns);
        if (!supervisor_serve(&run->supervisor, 0, &was_interrupted, err))
            return false;
        /* A program that stops all the time is never waited for when the ticker goes off. */
        bool is_due = was_interrupted || os_now_ns() - run->pacing.looked_ns > MAX_LOOK_GAP_NS;
        if (is_due && run->outcome->end == LIVE_GOING && !look(run, err))
            return false;
    }
    return true;
}

static void *supervise(void *context)
{
    struct errand *errand = context;
    AUTO(ticker_delete) struct ticker ticker = { 0 };
    errand->ok = ticker_create(&ticker, errand->err) && follow(errand->run, &ticker, errand->err);
    errand->run->pacing.ended_stall_ns = pacing_stall_ns(errand->run);
    const struct live_order *order = errand->run->order;
    if (errand->ok && order->on_failure && errand->run->outcome->failure.kind != FAILURE_NONE)
        order->on_failure(order->context, errand->run);
    supervisor_end(&errand->run->supervisor);
    return NULL;
}

static void run_cleanup(struct live_run *run)
{
    VEC_EACH(code, &run->codes)
        process_release_code(*code);
    VEC_FREE(&run->codes);
    supervisor_free(&run->supervisor);
    for (int i = 0; i < 2; i++)
        cleanup_close(&run->streams[i]);
    VEC_FREE(&run->listeners);
    string_list_free(&run->addresses);
}

static bool fit_fence(struct live_engine *engine, struct error *err)
{
    bool watches_files = engine->workspace.overlay;
    if (engine->fence.len && engine->fence_watches_files == watches_files)
        return true;
    engine->fence_watches_files = watches_files;
    return fence_build(&engine->fence, engine->subject->target->network_host, watches_files, err);
}

static bool prepare(struct live_run *run, struct error *err)
{
    struct live_engine *engine = run->engine;
    run->supervisor.name = live_run_target(run)->argv.items[0];
    run->supervisor.catalog = engine->subject->catalog;
    if (run->order->observer.notify)
        VEC_PUSH(&run->supervisor.observers, run->order->observer);
    VEC_PUSH(&run->supervisor.observers, (struct observer){ live_run_notify, run });
    /* A server's clients must see its sockets and files. */
    if (run->order->pace == PACE_SERVED)
        overlay_free(TAKE_PTR(engine->workspace.overlay));
    else
        workspace_isolate(&engine->workspace, engine->subject);
    if (!fit_fence(engine, err) || !workspace_restore(&engine->workspace, true, false, err) ||
        !shell_run_setup(engine->subject, &engine->workspace, engine->cancel, err) ||
        !commons_open(&run->supervisor.commons, err))
        return false;
    for (int i = 0; i < 2; i++)
        if ((run->streams[i] = memfd_create("output", MFD_CLOEXEC)) < 0 ||
            fcntl(run->streams[i], F_SETFL, O_APPEND) < 0)
            return fail_errno(err, "making a file for the program's output");
    run->supervisor.commons.live->slack_ns = pacing_slack_ns(run);
    run->supervisor.commons.live->repeats = run->order->pace == PACE_SERVED;
    commons_set_plan(&run->supervisor.commons, run->order->plan);
    return true;
}

bool live_engine_run(struct live_engine *engine, const struct live_order *order,
                     struct live_outcome *outcome, struct error *err)
{
    live_outcome_free(outcome);
    AUTO(run_cleanup)
    struct live_run run = {
        .engine = engine, .order = order, .outcome = outcome, .streams = { -1, -1 }
    };
    if (!prepare(&run, err))
        return false;
    /* On a thread of its own, since the caller may be tracing a serial engine's processes. */
    struct errand errand = { &run, err, false };
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, supervise, &errand)))
        return fail_errno(err, "starting the live engine");
    pthread_join(thread, NULL);
    const struct rf_live *live = run.supervisor.commons.live;
    outcome->threads = run.supervisor.threads;
    outcome->holds_begun = live->holds_begun;
    for (size_t i = 0; order->blocks && i < MIN(order->plan->slowdowns.len, RF_LIVE_MAX_SLOWDOWNS);
         i++)
        blocks_note_arrivals(order->blocks, order->plan->slowdowns.items[i].at.site,
                             (uint32_t)live->slowdowns[i].most_arrivals);
    return errand.ok && verdict_conclude(&run, err);
}

bool live_engine_try(struct live_engine *engine, const struct live_order *order,
                     struct live_outcome *outcome, struct error *err)
{
    do {
        if (!live_engine_run(engine, order, outcome, err))
            return false;
    } while (order->pace == PACE_SERVED && outcome->end == LIVE_ENDED && outcome->has_listened &&
             outcome->failure.kind == FAILURE_NONE && os_now_ns() < order->deadline_ns);
    return true;
}
