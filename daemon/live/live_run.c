#include "daemon/live/live_run.h"

#include <fnmatch.h>
#include <sys/syscall.h>

#include "daemon/campaign/readout.h"
#include "daemon/live/pacing.h"
#include "daemon/live/verdict.h"
#include "daemon/live/witness.h"

#define CLIENT_ORDINAL 1000 /* as the serial engine names it */
#define MAX_KEPT_CODES 32

static void note_concurrency(struct live_run *run)
{
    if (run->outcome->is_concurrent)
        return;
    run->outcome->is_concurrent = true;
    run->supervisor.commons.live->has_started = true;
    for (size_t i = 0; run->order->blocks && i < run->supervisor.processes.len; i++) {
        blocks_start(run->order->blocks, run->supervisor.processes.items[i]->code);
        process_flush(run->supervisor.processes.items[i]);
    }
}

static void keep_code(struct live_run *run, struct live_code *code)
{
    if (run->codes.len == MAX_KEPT_CODES) {
        process_release_code(run->codes.items[0]);
        VEC_REMOVE(&run->codes, 0);
    }
    code->users++;
    VEC_PUSH(&run->codes, code);
}

static void on_exec(struct live_run *run, struct task *task)
{
    const char *only = live_run_target(run)->only;
    AUTO_FREE char *path = tracee_read_link(&task->tracee, "exe");
    struct process *process = task->process;
    struct live_code *code = process->code;
    keep_code(run, code);
    process->is_client |= process->tracee.pid == run->client_pid;
    code->may_jump = run->order->pace != PACE_SERVED && !run->order->witnesses;
    code->is_perturbed =
        only ? path && (fnmatch(only, path, 0) == 0 || fnmatch(only, basename(path), 0) == 0)
             : !process->is_client;
}

static bool patch_new_modules(struct live_run *run, struct task *task, struct error *err)
{
    if (!process_patch(task->process, task, run->order->plan, run->order->witnesses, err))
        return false;
    if (run->order->blocks)
        blocks_watch(run->order->blocks, task->process->code, run->outcome->is_concurrent);
    return true;
}

static void refuse_call(const struct task *task, struct user_regs_struct *regs, int error)
{
    struct error ignored;
    regs->orig_rax = -1ULL;
    regs->rax = (unsigned long long)-error;
    if (!tracee_set_registers(&task->tracee, regs, &ignored))
        kill(task->tracee.pid, SIGKILL);
}

static void on_call(struct live_run *run, struct notice *notice)
{
    struct task *task = notice->task;
    struct user_regs_struct regs;
    struct error ignored;
    if (!tracee_get_registers(&task->tracee, &regs, &ignored))
        return;
    int refusal =
        fence_judge(&task->tracee, &regs, &run->supervisor.members, &run->engine->refusal);
    if (refusal)
        refuse_call(task, &regs, refusal);
    switch (regs.orig_rax) {
    case SYS_exit_group:
        notice->is_held = verdict_on_exit(run, task, (uint8_t)regs.rdi);
        break;
    case SYS_listen:
        if (!task->process->is_client && !run->outcome->has_listened) {
            run->outcome->has_listened = true;
            run->stage_ns = os_now_ns();
        }
        VEC_PUSH(&run->listeners, (struct listener){ task->tracee.pid, (int)regs.rdi, 0 });
        /* One thread with many clients has races too. */
        if (run->order->pace == PACE_SERVED)
            note_concurrency(run);
        break;
    case SYS_alarm:
    case SYS_setitimer:
    case SYS_timer_create:
        run->has_timer |= regs.orig_rax != SYS_alarm || regs.rdi;
        /* falls through */
    case SYS_timerfd_create:
        note_concurrency(run);
        break;
    default:
        task->steps_calls = fence_changes_files((long)regs.orig_rax);
        break;
    }
}

/* The program must never see this error, which it would not have had outside the overlay. */
static bool check_copy_up(const struct live_run *run, const struct notice *notice,
                          struct error *err)
{
    notice->task->steps_calls = false;
    return (long)notice->regs->rax != -EOVERFLOW ||
           readout_cannot_copy_up(run->supervisor.name, (int)notice->regs->orig_rax, err);
}

static void on_trap(struct live_run *run, struct task *task, struct user_regs_struct *regs)
{
    struct live_code *code = task->process->code;
    if (cache_lookup(&code->space.cache, regs->rip | RF_LOOKUP_PATCHED)) {
        if (run->order->witnesses)
            witness_note_trap(run, task, regs);
    } else if (run->order->blocks && patcher_clear_tripwire(code->patcher, regs->rip)) {
        blocks_note_hit(run->order->blocks, code, regs->rip, task->id, run->outcome->is_concurrent);
    }
}

bool live_run_notify(void *context, struct notice *notice, struct error *err)
{
    struct live_run *run = context;
    struct task *task = notice->task;
    switch (notice->kind) {
    case NOTICE_EXEC:
        on_exec(run, task);
        break;
    case NOTICE_MODULES:
        return patch_new_modules(run, task, err);
    case NOTICE_CLONE:
        note_concurrency(run);
        pacing_note_progress(run);
        break;
    case NOTICE_BIRTH:
        notice->is_held = true;
        pacing_note_birth(run, task);
        break;
    case NOTICE_CALL:
        on_call(run, notice);
        break;
    case NOTICE_CALL_STEP:
        return check_copy_up(run, notice, err);
    case NOTICE_TRAP:
        on_trap(run, task, notice->regs);
        break;
    case NOTICE_SIGNAL:
        notice->is_held = task_dies_of(task, notice->info->si_signo) &&
                          verdict_on_signal(run, task, notice->info);
        break;
    case NOTICE_THREAD_END:
        run->pacing.ended_stall_ns = MAX(run->pacing.ended_stall_ns, task->record->stall_ns);
        pacing_note_progress(run);
        break;
    case NOTICE_PROCESS_END:
        verdict_on_end(run, notice->process->tracee.pid, notice->status);
        break;
    case NOTICE_INTERRUPTED:
    case NOTICE_JOB_STOP:
    case NOTICE_TICK:
        break;
    }
    return true;
}

bool live_run_launch(struct live_run *run, const char *command, struct error *err)
{
    const struct target *target = live_run_target(run);
    struct live_engine *engine = run->engine;
    AUTO_CLOSE int input = spawn_open_input(command ? NULL : target->stdin_path, err);
    AUTO_VEC string_list argv = { 0 };
    VEC_ASSIGN(&argv, &target->argv);
    VEC_PUSH(&argv, NULL);
    char *const shell[] = { "sh", "-c", (char *)command, NULL };
    struct spawn spawn = { .path = command ? "/bin/sh" : target->path,
                           .argv = command ? shell : argv.items,
                           .envp = engine->workspace.envp.items,
                           .directory = target->directory,
                           .fds = { input, run->streams[0], run->streams[1] },
                           .overlay = engine->workspace.overlay };
    struct sock_fprog filter = { (unsigned short)engine->fence.len, engine->fence.items };
    struct launch_terms terms = { .filter = &filter };
    if (input < 0)
        return false;
    if (!command)
        return supervisor_launch(&run->supervisor, &spawn, terms, THREAD_MAIN, &run->first_pid,
                                 err);
    note_concurrency(run);
    return supervisor_launch(&run->supervisor, &spawn, terms,
                             thread_id_child(THREAD_MAIN, CLIENT_ORDINAL), &run->client_pid, err);
}
