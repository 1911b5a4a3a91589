#include "daemon/campaign/engine.h"

#include <fcntl.h>

#include "daemon/campaign/encode.h"
#include "daemon/campaign/shell.h"

/* How long a recording run gets to stop by itself, with its threads described, once asked. */
#define STOP_GRACE_NS 500000000

struct watchdog {
    uint32_t finished;
    uint64_t since_ns;
};

const char *restart_name(enum restart restart)
{
    return (const char *const[]){ "rewind", "fork", "exec" }[restart];
}

struct engine *engine_new(const struct subject *subject, enum restart restart,
                          const atomic_bool *cancel, struct error *err)
{
    AUTO(engine_cleanup) struct engine *engine = must_alloc(1, sizeof *engine);
    engine->subject = subject;
    engine->cancel = cancel;
    /* What --setup makes must be there before the program looks. */
    engine->restart = subject->target->setup ? RESTART_EXEC : restart;
    if (!workspace_create(&engine->workspace, subject, err) || !ticker_create(&engine->ticker, err))
        return NULL;
    return TAKE_PTR(engine);
}

void engine_discard_process(struct engine *engine)
{
    guest_close(&engine->guest);
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    guest_close(&engine->guest);
    ticker_delete(&engine->ticker);
    workspace_remove(&engine->workspace);
    VEC_FREE(&engine->patched);
    free(engine);
}

void engine_cleanup(struct engine **engine)
{
    engine_free(*engine);
}

/* The target, or with `command` its client. */
static bool launch_process(struct engine *engine, const char *command, struct error *err)
{
    const struct target *target = engine->subject->target;
    AUTO_CLOSE int input = spawn_open_input(command ? NULL : target->stdin_path, err);
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (input < 0 || (nowhere < 0 && !fail_errno(err, "/dev/null")))
        return false;
    AUTO_VEC string_list argv = { 0 };
    VEC_ASSIGN(&argv, &target->argv);
    VEC_PUSH(&argv, NULL);
    struct spawn spawn = { target->path,
                           argv.items,
                           engine->workspace.envp.items,
                           target->directory,
                           { input, nowhere, nowhere },
                           engine->workspace.overlay };
    if (!command)
        return guest_launch(&engine->guest, engine->subject->catalog, target->only, &spawn, err);
    char *const shell[] = { "sh", "-c", (char *)command, NULL };
    spawn.path = "/bin/sh";
    spawn.argv = shell;
    return guest_launch_client(&engine->guest, &spawn, err);
}

static bool launch_program(struct engine *engine, struct error *err)
{
    guest_close(&engine->guest);
    return shell_run_setup(engine->subject, &engine->workspace, engine->cancel, err) &&
           launch_process(engine, NULL, err);
}

/* Leaves a stopped process whose next step is the batch's first run. */
static bool get_to_start(struct engine *engine, const struct batch *batch, struct error *err)
{
    struct guest *guest = &engine->guest;
    bool has_template = guest->template.tracee.pid && !(engine->last_flags & RF_SPOILED_TEMPLATE) &&
                        engine->restart != RESTART_EXEC &&
                        engine->launched_with.seed == batch->setting->seed &&
                        engine->launched_with.epoch_s == batch->setting->epoch_s &&
                        engine->launched_with.tick_ns == batch->setting->tick_ns;
    bool can_rewind = engine->restart == RESTART_REWIND && guest->runner.tracee.pid &&
                      !(engine->last_flags & RF_SPOILED);
    const struct target *target = engine->subject->target;
    bool was_written = (engine->last_flags & RF_WROTE_SCRATCH) || target->setup || target->check;
    if (!has_template)
        guest_close(guest);
    if (!workspace_restore(&engine->workspace, was_written, has_template, err))
        return false;
    engine->last_flags = 0;
    if (has_template)
        return can_rewind || guest_fork_again(guest, err);
    if (!launch_program(engine, err))
        return false;
    encode_launch(engine, batch->setting);
    return true;
}

static void abandon_run(struct engine *engine, enum batch_end why)
{
    engine->end = why;
    engine->last_flags = RF_WROTE_SCRATCH;
    guest_end_run(&engine->guest, true);
}

/* True if the run was abandoned. */
static bool look_at_clock(struct engine *engine, const struct batch *batch,
                          struct watchdog *watchdog)
{
    struct rf_shared *shared = engine->guest.arena.shared;
    uint64_t now = os_now_ns();
    uint32_t finished = shared->finished;
    if (finished != watchdog->finished)
        *watchdog = (struct watchdog){ .finished = finished, .since_ns = now };
    uint64_t elapsed_ns = now - watchdog->since_ns;
    bool can_stop = finished < batch->count && (batch->orders[finished].flags & RF_PLAN_RECORD);
    if (atomic_load(engine->cancel))
        abandon_run(engine, BATCH_CANCELLED);
    else if (elapsed_ns > batch->timeout_ns &&
             elapsed_ns - batch->timeout_ns > (can_stop ? STOP_GRACE_NS : 0))
        abandon_run(engine, BATCH_TIMED_OUT);
    else if (elapsed_ns > batch->timeout_ns)
        shared->stop = true;
    return !engine->guest.runner.tracee.pid;
}

bool engine_attend(struct engine *engine, const struct batch *batch, enum guest_event event,
                   struct error *err)
{
    struct guest *guest = &engine->guest;
    uint64_t mark = guest->arena.shared->request.args[0];
    switch (event) {
    case GUEST_EXECED:
        encode_launch(engine, batch->setting);
        encode_batch(engine, batch);
        break;
    case GUEST_AT_MARK:
        if (mark < batch->mark_count)
            batch->on_mark(batch->context, mark);
        break;
    case GUEST_WANTS_CLIENT:
        if (!launch_process(engine, engine->subject->target->client, err))
            return false;
        break;
    case GUEST_CANNOT_REWIND:
        engine->restart = RESTART_FORK;
        engine->why_not_rewound = *err;
        guest->arena.shared->plans[guest->arena.shared->finished % RF_MAX_BATCH].flags |=
            RF_PLAN_LAST;
        if (!guest_fork_again(guest, err))
            return false;
        break;
    case GUEST_TICK:
    case GUEST_BATCH_DONE:
    case GUEST_NOTHING:
    case GUEST_ASKS_DEBUGGER:
    case GUEST_TRAPPED:
    case GUEST_INTERRUPTED:
        break;
    }
    return true;
}

static bool handle(struct engine *engine, const struct batch *batch, enum guest_event event,
                   struct error *err)
{
    return event == GUEST_TICK || event == GUEST_BATCH_DONE ||
           (engine_attend(engine, batch, event, err) && guest_resume(&engine->guest, err));
}

static bool supervise(struct engine *engine, const struct batch *batch, struct error *err)
{
    struct watchdog watchdog = { .since_ns = os_now_ns() };
    enum guest_event event = GUEST_NOTHING;
    /* A guest that stops all the time is never waited for when the ticker goes off. */
    for (uint32_t stops = 1; handle(engine, batch, event, err); stops++) {
        if (event == GUEST_BATCH_DONE ||
            ((event == GUEST_TICK || stops % 256 == 0) && look_at_clock(engine, batch, &watchdog)))
            return true;
        if (!guest_serve(&engine->guest, &event, err))
            break;
    }
    return false;
}

bool engine_collect(struct engine *engine, const struct batch *batch, struct error *err)
{
    const struct rf_shared *shared = engine->guest.arena.shared;
    engine->finished = shared->finished;
    engine->ending = shared->ending;
    if (engine->finished > batch->count || (engine->end == BATCH_STOPPED && !engine->finished))
        return fail(err, "the program overwrote racefuzz's memory");
    /* A run may have finished in the very moment that it was abandoned. */
    if (engine->end != BATCH_STOPPED && engine->finished &&
        (shared->plans[engine->finished - 1].flags & RF_PLAN_LAST))
        engine->finished--;
    memcpy(engine->results, shared->results, engine->finished * sizeof *engine->results);
    if (engine->end != BATCH_STOPPED)
        return true;
    const struct rf_result *last = engine_last_result(engine);
    if (last->end >= RF_END_COUNT)
        return fail(err, "the program overwrote racefuzz's memory");
    engine->last_flags = last->flags;
    if (batch->orders[engine->finished - 1].flags & RF_PLAN_RECORD)
        engine->analysis_work = last->work;
    return true;
}

bool engine_begin(struct engine *engine, const struct batch *batch, struct error *err)
{
    engine->end = BATCH_STOPPED;
    engine->finished = 0;
    if (!get_to_start(engine, batch, err))
        return false;
    encode_batch(engine, batch);
    engine->guest.traps = 0;
    return true;
}

static bool run_batch(struct engine *engine, const struct batch *batch, struct error *err)
{
    if (!engine_begin(engine, batch, err))
        return false;
    ticker_set(&engine->ticker, true);
    bool supervised = supervise(engine, batch, err);
    ticker_set(&engine->ticker, false);
    return supervised && engine_collect(engine, batch, err);
}

bool engine_isolate_if_asked(struct engine *engine)
{
    if (engine->end != BATCH_STOPPED || engine_last_result(engine)->end != RF_END_UNSUPPORTED ||
        engine->ending.code != RF_NEEDS_OVERLAY)
        return false;
    /* A run stopped just short of changing a file. */
    atomic_store(engine->subject->writes_files, true);
    engine_discard_process(engine);
    workspace_isolate(&engine->workspace, engine->subject);
    return true;
}

bool engine_run(struct engine *engine, const struct batch *batch, struct error *err)
{
    return run_batch(engine, batch, err) &&
           (!engine_isolate_if_asked(engine) || run_batch(engine, batch, err));
}
