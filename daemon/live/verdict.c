#include "daemon/live/verdict.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/campaign/shell.h"
#include "daemon/live/pacing.h"
#include "daemon/live/scene.h"

#define TAIL_BYTES 8192
#define LAST_WORDS_BYTES 65536
#define SHELL_SIGNAL_BASE 128

static size_t stream_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
}

static char *read_tail(int fd, size_t most)
{
    size_t size = stream_size(fd), len = MIN(size, most);
    char *text = must_alloc(len + 1, 1);
    ssize_t got = pread(fd, text, len, (off_t)(size - len));
    for (ssize_t i = 0; i < got; i++)
        text[i] = text[i] ?: ' ';
    return text;
}

static void settle(struct live_run *run)
{
    struct failure *failure = &run->outcome->failure;
    diagnose_settle(failure, false, pacing_stall_ns(run) > live_run_target(run)->max_stall_ns);
    run->outcome->end = LIVE_ENDED;
}

/* `task` is NULL if the process is gone already. */
static void fail_by_death(struct live_run *run, struct task *task, struct death death)
{
    struct failure *failure = &run->outcome->failure;
    AUTO(scene_free) struct scene scene = { .run = run };
    if (task)
        task->phase = TASK_FROZEN;
    if (task && run->order->explains)
        supervisor_freeze(&run->supervisor);
    if (task) {
        VEC_PUSH(&failure->threads,
                 scene_thread(&scene, task, death.by_signal ? "crashed" : "exiting"));
        scene_describe_fault(task, &death);
    }
    AUTO_FREE char *errors = read_tail(run->streams[1], LAST_WORDS_BYTES);
    AUTO_FREE char *output = read_tail(run->streams[0], LAST_WORDS_BYTES);
    diagnose_death(failure, &death, errors, output);
    if (!failure->summary)
        diagnose_stuck(failure);
    if (run->order->explains) {
        scene_add_threads(&scene, task);
        scene_tell_story(&scene);
    }
    settle(run);
}

static bool is_expected_death(const struct live_run *run, thread_id thread)
{
    VEC_EACH(expected, &run->order->setting->deaths)
        if (*expected == thread)
            return true;
    return false;
}

bool verdict_on_signal(struct live_run *run, struct task *task, const siginfo_t *info)
{
    pid_t pid = task->process->tracee.pid;
    bool is_sent = info->si_code <= 0 && info->si_code != SI_TIMER;
    /* Someone has ended it on purpose: the user, or we ourselves after the client. */
    if (is_sent &&
        (info->si_pid <= 0 || !map_get(&run->supervisor.members, (uint64_t)info->si_pid))) {
        return false;
    }
    if (pid != run->first_pid && pid != run->client_pid) {
        if (diagnose_kind_of_signal((uint32_t)info->si_signo) == FAILURE_EXIT ||
            is_expected_death(run, task->id))
            return false;
        if (run->order->survives) {
            VEC_PUSH(&run->outcome->deaths, task->id);
            return false;
        }
    }
    run->outcome->failure.ending =
        (struct rf_ending){ .code = (uint32_t)info->si_signo,
                            .detail = is_sent ? 0 : (uint32_t)info->si_code,
                            .address = is_sent ? 0 : (uint64_t)info->si_addr };
    fail_by_death(run, task, (struct death){ .by_signal = true });
    return true;
}

static bool is_failing_status(const struct live_run *run, pid_t pid, uint8_t code)
{
    if (pid != run->first_pid)
        return pid == run->client_pid && code != 0;
    return !live_run_target(run)->ok_exit[code] &&
           !(run->stage == CLIENT_SERVER_TOLD && code == SHELL_SIGNAL_BASE + SIGTERM);
}

bool verdict_on_exit(struct live_run *run, struct task *task, uint8_t code)
{
    pid_t pid = task->process->tracee.pid;
    if (!is_failing_status(run, pid, code))
        return false;
    run->outcome->failure.ending.code = code;
    fail_by_death(run, task, (struct death){ .is_client = pid == run->client_pid });
    return true;
}

void verdict_on_end(struct live_run *run, pid_t pid, int status)
{
    bool is_first = pid == run->first_pid, is_client = pid == run->client_pid;
    bool by_signal = WIFSIGNALED(status);
    /* Any signal that is the program's own doing has ended the run already, but for SIGKILL. */
    if (by_signal && is_first && run->stage != CLIENT_SERVER_TOLD)
        run->was_ended_from_outside = true;
    if (by_signal ? is_client : is_failing_status(run, pid, (uint8_t)WEXITSTATUS(status))) {
        run->outcome->failure.ending.code =
            (uint32_t)(by_signal ? WTERMSIG(status) : WEXITSTATUS(status));
        fail_by_death(run, NULL, (struct death){ .by_signal = by_signal, .is_client = is_client });
    }
    if (is_first)
        run->first_pid = 0;
    if (is_client) {
        run->client_pid = 0;
        run->stage = CLIENT_DONE;
        run->stage_ns = os_now_ns();
    }
    /* A server may leave its work to a child. */
    bool may_have_daemon =
        live_run_target(run)->client ? run->stage < CLIENT_DONE : run->order->pace == PACE_SERVED;
    if (!run->supervisor.processes.len || (!run->first_pid && !may_have_daemon))
        run->outcome->end = LIVE_ENDED;
}

void verdict_on_stuck(struct live_run *run, enum failure_kind kind)
{
    struct failure *failure = &run->outcome->failure;
    AUTO(scene_free) struct scene scene = { .run = run };
    if (kind == FAILURE_DEADLOCK || run->order->explains) {
        supervisor_freeze(&run->supervisor);
        scene_add_threads(&scene, NULL);
    }
    if (kind == FAILURE_DEADLOCK) {
        failure->kind = kind;
        diagnose_stuck(failure);
        settle(run);
    } else {
        diagnose_order_stuck(failure);
        diagnose_timeout(failure);
        run->outcome->end = LIVE_ENDED;
    }
    if (run->order->explains)
        scene_tell_story(&scene);
}

static void unmap_streams(struct output (*streams)[2])
{
    for (int i = 0; i < 2; i++)
        if ((*streams)[i].len)
            munmap((void *)(*streams)[i].bytes, (*streams)[i].len);
}

static bool judge_output(struct live_run *run, struct error *err)
{
    struct live_engine *engine = run->engine;
    struct failure *failure = &run->outcome->failure;
    AUTO(unmap_streams) struct output streams[2] = { { "", 0 }, { "", 0 } };
    for (int i = 0; i < 2; i++) {
        size_t size = stream_size(run->streams[i]);
        void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, run->streams[i], 0);
        if (bytes != MAP_FAILED)
            streams[i] = (struct output){ bytes, size };
    }
    if (!shell_judge_output(engine->subject, &engine->workspace, streams, engine->cancel,
                            &failure->summary, err))
        return false;
    if (failure->summary) {
        failure->kind = FAILURE_CHECK;
        settle(run);
    }
    if (failure->summary && run->order->explains) {
        AUTO(scene_free) struct scene scene = { .run = run };
        scene_tell_story(&scene);
    }
    return true;
}

bool verdict_conclude(struct live_run *run, struct error *err)
{
    struct live_outcome *outcome = run->outcome;
    const struct target *target = live_run_target(run);
    bool has_passed = outcome->end == LIVE_ENDED && outcome->failure.kind == FAILURE_NONE;
    if (has_passed && target->client && run->stage == CLIENT_AWAITED)
        return fail(err, "%s ended without listening on a socket, so --client was never started",
                    target->argv.items[0]);
    if (has_passed && !run->was_ended_from_outside && subject_needs_output(run->engine->subject) &&
        !judge_output(run, err))
        return false;
    if (outcome->failure.kind != FAILURE_NONE) {
        AUTO_FREE char *words = read_tail(run->streams[1], TAIL_BYTES);
        if (!diagnose_sanitizer_fits(target, words, err))
            return false;
    }
    if (!run->order->explains || outcome->failure.kind == FAILURE_NONE)
        return true;
    AUTO_FREE char *out = read_tail(run->streams[0], TAIL_BYTES);
    AUTO_FREE char *errors = read_tail(run->streams[1], TAIL_BYTES);
    bool needs_break = *out && *errors && out[strlen(out) - 1] != '\n';
    if (*out || *errors)
        outcome->story.output = must_format("%s%s%s", out, needs_break ? "\n" : "", errors);
    return true;
}
