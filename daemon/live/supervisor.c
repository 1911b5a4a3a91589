#include "daemon/live/supervisor.h"

#include <fnmatch.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/live/pacing.h"
#include "daemon/live/verdict.h"
#include "daemon/live/witness.h"
#include "daemon/trace/launch.h"

#define OPTIONS                                                                            \
    (PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | \
     PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)
#define OWN_CHILDREN (__WALL | __WNOTHREAD)
#define CLIENT_ORDINAL 1000 /* as the serial engine names it */
#define MAX_KEPT_CODES 32
#define FREEZE_NS 2000000000

static struct task *find_task(const struct live_run *run, pid_t tid)
{
    VEC_EACH(task, &run->tasks)
        if ((*task)->tracee.pid == tid)
            return *task;
    return NULL;
}

static struct task *add_task(struct live_run *run, pid_t tid, enum task_phase phase)
{
    struct task *task = must_alloc(1, sizeof *task);
    *task = (struct task){ .tracee.pid = tid, .phase = phase };
    *map_slot(&run->members, (uint64_t)tid) = true;
    return *VEC_PUSH(&run->tasks, task);
}

static void remove_task(struct live_run *run, struct task *task)
{
    if (task->record) {
        run->pacing.ended_stall_ns = MAX(run->pacing.ended_stall_ns, task->record->stall_ns);
        commons_return_record(&run->commons, task->record);
    }
    for (size_t i = run->tasks.len; i-- > 0;)
        if (run->tasks.items[i] == task)
            VEC_REMOVE(&run->tasks, i);
    task_free(task);
}

static bool name_task(struct live_run *run, struct task *task, struct process *process,
                      thread_id id, struct error *err)
{
    task->process = process;
    task->id = id;
    task->record = commons_take_record(&run->commons, id);
    run->outcome->threads++;
    return task->record || fail(err, "%s has more threads than racefuzz can follow (%d at once)",
                                live_run_target(run)->argv.items[0], RF_MAX_THREADS);
}

static void point_at_record(const struct live_run *run, const struct task *task)
{
    ptrace(PTRACE_POKEUSER, task->tracee.pid, offsetof(struct user_regs_struct, gs_base),
           commons_record_address(&run->commons, task->record));
}

static void note_concurrency(struct live_run *run)
{
    if (run->outcome->is_concurrent)
        return;
    run->outcome->is_concurrent = true;
    run->commons.live->has_started = true;
    for (size_t i = 0; run->order->blocks && i < run->processes.len; i++) {
        blocks_start(run->order->blocks, run->processes.items[i]->code);
        process_flush(run->processes.items[i]);
    }
}

static bool patch_new_modules(struct live_run *run, struct task *task, struct error *err)
{
    struct process *process = task->process;
    process_find_modules(process, task, run->engine->subject->catalog);
    if (!process_patch(process, task, run->order->plan, run->order->witnesses, err))
        return false;
    if (run->order->blocks)
        blocks_watch(run->order->blocks, process->code, run->outcome->is_concurrent);
    process_flush(process);
    return true;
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

static bool on_exec(struct live_run *run, struct task *task, struct error *err)
{
    const char *only = live_run_target(run)->only;
    AUTO_FREE char *path = tracee_read_link(&task->tracee, "exe");
    if (!process_begin_program(task->process, task, &run->commons, err))
        return false;
    struct live_code *code = task->process->code;
    keep_code(run, code);
    code->may_jump = run->order->pace != PACE_SERVED && !run->order->witnesses;
    code->is_perturbed =
        only ? path && (fnmatch(only, path, 0) == 0 || fnmatch(only, basename(path), 0) == 0)
             : !task->process->is_client;
    point_at_record(run, task);
    if (!patch_new_modules(run, task, err))
        return false;
    task_resume(task, 0);
    return true;
}

/* The thread that called exec has taken over the id of the process's first. */
static struct task *take_over_id(struct live_run *run, struct task *first)
{
    unsigned long former = 0;
    ptrace(PTRACE_GETEVENTMSG, first->tracee.pid, NULL, &former);
    struct task *task = find_task(run, (pid_t)former);
    if (!task || task == first)
        return first;
    task->tracee.pid = first->tracee.pid;
    remove_task(run, first);
    return task;
}

bool supervisor_launch(struct live_run *run, const char *command, struct error *err)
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
    struct tracee tracee;
    if (input < 0 || !launch_filtered(&tracee, &spawn, run->commons.fd, &filter, err))
        return false;
    ptrace(PTRACE_SETOPTIONS, tracee.pid, NULL, (long)OPTIONS);
    *(command ? &run->client_pid : &run->first_pid) = tracee.pid;
    struct task *task = add_task(run, tracee.pid, TASK_RUNNING);
    if (command)
        note_concurrency(run);
    struct process *process = *VEC_PUSH(&run->processes, process_new(tracee.pid, NULL));
    process->is_client = command;
    return name_task(run, task, process,
                     command ? thread_id_child(THREAD_MAIN, CLIENT_ORDINAL) : THREAD_MAIN, err) &&
           on_exec(run, task, err);
}

static void on_birth(struct live_run *run, struct task *task)
{
    point_at_record(run, task);
    pacing_note_birth(run, task);
}

static bool on_clone(struct live_run *run, struct task *parent, struct error *err)
{
    unsigned long message;
    if (ptrace(PTRACE_GETEVENTMSG, parent->tracee.pid, NULL, &message) < 0)
        return true;
    pid_t tid = (pid_t)message;
    struct process *process = parent->process;
    process->code->may_jump = false;
    if (tgkill(process->tracee.pid, tid, 0) < 0)
        process = *VEC_PUSH(&run->processes, process_new(tid, process));
    note_concurrency(run);
    struct task *child = find_task(run, tid) ?: add_task(run, tid, TASK_EXPECTED);
    if (!name_task(run, child, process, thread_id_child(parent->id, ++parent->children), err))
        return false;
    pacing_note_progress(run);
    task_resume(parent, 0);
    if (child->phase == TASK_UNNAMED)
        on_birth(run, child);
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

static void on_call(struct live_run *run, struct task *task)
{
    struct user_regs_struct regs;
    struct error ignored;
    if (!tracee_get_registers(&task->tracee, &regs, &ignored))
        return;
    int refusal = fence_judge(&task->tracee, &regs, &run->members, &run->engine->refusal);
    if (refusal)
        refuse_call(task, &regs, refusal);
    switch (regs.orig_rax) {
    case SYS_exit_group:
        if (verdict_on_exit(run, task, (uint8_t)regs.rdi))
            return;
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
        break;
    }
    task_resume(task, 0);
}

/* Whether the trap was one of ours, in which case `regs` say where to go on. */
static bool on_trap(struct live_run *run, struct task *task, struct user_regs_struct *regs,
                    bool *is_ours, struct error *err)
{
    struct live_code *code = task->process->code;
    remote_addr at = regs->rip, copy = cache_lookup(&code->space.cache, at | RF_LOOKUP_PATCHED);
    *is_ours = true;
    if (at == code->loader_hook) { /* the function does nothing, so return from it */
        *is_ours = tracee_read(&task->tracee, regs->rsp, &regs->rip, sizeof regs->rip);
        regs->rsp += sizeof regs->rip;
        return patch_new_modules(run, task, err);
    }
    if (copy) {
        if (run->order->witnesses)
            witness_note_trap(run, task, regs);
        regs->rip = copy;
        return true;
    }
    if (patcher_clear_tripwire(code->patcher, at) && run->order->blocks)
        blocks_note_hit(run->order->blocks, code, at, task->id, run->outcome->is_concurrent);
    process_flush(task->process);
    /* The trap may have been removed since it was hit. The program's own comes back at once. */
    uint64_t version = patcher_pages(code->patcher)->version;
    *is_ours = space_module_at(&code->space, at) &&
               (task->retried_at != at || task->retried_version != version);
    task->retried_at = at;
    task->retried_version = version;
    return true;
}

static bool on_signal(struct live_run *run, struct task *task, int signal, struct error *err)
{
    struct user_regs_struct regs;
    struct error ignored;
    siginfo_t info;
    if (!tracee_get_signal(&task->tracee, &info, &ignored) ||
        !tracee_get_registers(&task->tracee, &regs, &ignored))
        return true;
    bool is_ours = false;
    bool is_fault = info.si_code > 0 &&
                    (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE);
    if (is_fault && signal == SIGILL && !on_trap(run, task, &regs, &is_ours, err))
        return false;
    if (is_fault && commons_is_agent_code(regs.rip))
        return fail(err, "a thread of %s has too little stack left for the live engine's probes",
                    live_run_target(run)->argv.items[0]);
    if ((is_ours || process_leave_cache(task, &regs, !is_fault)) &&
        !tracee_set_registers(&task->tracee, &regs, &ignored))
        return true;
    if (is_ours || !task_dies_of(task, signal) || !verdict_on_signal(run, task, &info))
        task_resume(task, is_ours ? 0 : signal);
    return true;
}

static void on_end(struct live_run *run, struct task *task, int status)
{
    struct process *process = task->process;
    pid_t tid = task->tracee.pid;
    remove_task(run, task);
    pacing_note_progress(run);
    if (!process || process->tracee.pid != tid)
        return;
    /* Its first thread is reported last, but for any whose birth it never lived to see. */
    for (size_t i = run->tasks.len; i-- > 0;)
        if (run->tasks.items[i]->process == process)
            remove_task(run, run->tasks.items[i]);
    for (size_t i = run->processes.len; i-- > 0;)
        if (run->processes.items[i] == process)
            VEC_REMOVE(&run->processes, i);
    process_free(process);
    verdict_on_end(run, tid, status);
}

static bool on_stop(struct live_run *run, struct task *task, int status, struct error *err)
{
    switch (status >> 16) {
    case 0:
        return on_signal(run, task, WSTOPSIG(status), err);
    case PTRACE_EVENT_SECCOMP:
        on_call(run, task);
        return true;
    case PTRACE_EVENT_EXEC:
        return on_exec(run, take_over_id(run, task), err);
    case PTRACE_EVENT_STOP:
        if (task->phase == TASK_EXPECTED)
            on_birth(run, task);
        else if (WSTOPSIG(status) == SIGTRAP)
            task_resume(task, 0);
        else /* job control: it stays stopped until SIGCONT */
            ptrace(PTRACE_LISTEN, task->tracee.pid, NULL, NULL);
        return true;
    default:
        return on_clone(run, task, err);
    }
}

bool supervisor_serve(struct live_run *run, bool *was_interrupted, struct error *err)
{
    int status;
    pid_t tid = waitpid(-1, &status, OWN_CHILDREN);
    *was_interrupted = tid < 0;
    if (tid < 0)
        return errno == EINTR || fail_errno(err, "waiting for the program");
    struct task *task = find_task(run, tid);
    if (!task && WIFSTOPPED(status))
        add_task(run, tid, TASK_UNNAMED);
    else if (task && !WIFSTOPPED(status))
        on_end(run, task, status);
    else if (task && task->process)
        return on_stop(run, task, status, err);
    return true;
}

bool supervisor_has_news(void)
{
    siginfo_t info = { 0 };
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | OWN_CHILDREN) == 0 && info.si_pid;
}

void supervisor_freeze(struct live_run *run)
{
    VEC_EACH(task, &run->tasks)
        if ((*task)->phase == TASK_RUNNING && task_look(*task) != ACTIVITY_GONE)
            ptrace(PTRACE_INTERRUPT, (*task)->tracee.pid, NULL, NULL);
    uint64_t deadline_ns = os_now_ns() + FREEZE_NS;
    VEC_EACH(entry, &run->tasks) {
        struct task *task = *entry;
        siginfo_t info;
        /* The parent of a vfork cannot be stopped. */
        while (task->phase == TASK_RUNNING && task->activity != ACTIVITY_GONE &&
               os_now_ns() < deadline_ns) {
            if (waitid(P_PID, (id_t)task->tracee.pid, &info, WEXITED | WNOWAIT | __WALL) == 0 ||
                errno != EINTR)
                task->phase = TASK_FROZEN;
        }
    }
}

void supervisor_end(struct live_run *run)
{
    VEC_EACH(process, &run->processes)
        kill((*process)->tracee.pid, SIGKILL);
    VEC_EACH(task, &run->tasks)
        if ((*task)->phase == TASK_UNNAMED)
            kill((*task)->tracee.pid, SIGKILL);
    /* A child that was being made meanwhile shows itself by stopping. */
    int status;
    for (pid_t tid; (tid = waitpid(-1, &status, OWN_CHILDREN)) > 0 || errno == EINTR;)
        if (tid > 0 && WIFSTOPPED(status))
            kill(tid, SIGKILL);
    VEC_EACH(task, &run->tasks)
        task_free(*task);
    VEC_EACH(process, &run->processes)
        process_free(*process);
    VEC_FREE(&run->tasks);
    VEC_FREE(&run->processes);
}
