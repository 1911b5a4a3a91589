#include "daemon/live/supervisor.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#define OPTIONS                                                                            \
    (PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | \
     PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)
#define OWN_CHILDREN (__WALL | __WNOTHREAD)
#define CALL_STEP (SIGTRAP | 0x80)
#define FREEZE_NS 2000000000

bool supervisor_notify(struct supervisor *supervisor, struct notice *notice, struct error *err)
{
    notice->supervisor = supervisor;
    if (notice->task)
        notice->process = notice->task->process;
    VEC_EACH(observer, &supervisor->observers)
        if (!notice->is_taken && !observer->notify(observer->context, notice, err))
            return false;
    return true;
}

static bool notify_and_resume(struct supervisor *supervisor, struct notice notice,
                              struct error *err)
{
    if (!supervisor_notify(supervisor, &notice, err))
        return false;
    if (!notice.is_held)
        task_resume(notice.task, 0);
    return true;
}

static struct task *find_task(const struct supervisor *supervisor, pid_t tid)
{
    VEC_EACH(task, &supervisor->tasks)
        if ((*task)->tracee.pid == tid)
            return *task;
    return NULL;
}

static struct task *add_task(struct supervisor *supervisor, pid_t tid, enum task_phase phase)
{
    struct task *task = must_alloc(1, sizeof *task);
    *task = (struct task){ .tracee.pid = tid, .phase = phase };
    *map_slot(&supervisor->members, (uint64_t)tid) = true;
    return *VEC_PUSH(&supervisor->tasks, task);
}

static bool remove_task(struct supervisor *supervisor, struct task *task, struct error *err)
{
    if (task->record) {
        if (!supervisor_notify(supervisor,
                               &(struct notice){ .kind = NOTICE_THREAD_END, .task = task }, err))
            return false;
        commons_return_record(&supervisor->commons, task->record);
    }
    for (size_t i = supervisor->tasks.len; i-- > 0;)
        if (supervisor->tasks.items[i] == task)
            VEC_REMOVE(&supervisor->tasks, i);
    task_free(task);
    return true;
}

static bool name_task(struct supervisor *supervisor, struct task *task, struct process *process,
                      thread_id id, struct error *err)
{
    task->process = process;
    task->id = id;
    task->record = commons_take_record(&supervisor->commons, id);
    supervisor->threads++;
    return task->record || fail(err, "%s has more threads than racefuzz can follow (%d at once)",
                                supervisor->name, RF_MAX_THREADS);
}

static void point_at_record(const struct supervisor *supervisor, const struct task *task)
{
    ptrace(PTRACE_POKEUSER, task->tracee.pid, offsetof(struct user_regs_struct, gs_base),
           commons_record_address(&supervisor->commons, task->record));
}

static bool find_modules(struct supervisor *supervisor, struct task *task, struct error *err)
{
    process_find_modules(task->process, task, supervisor->catalog);
    if (!supervisor_notify(supervisor, &(struct notice){ .kind = NOTICE_MODULES, .task = task },
                           err))
        return false;
    process_flush(task->process);
    return true;
}

static bool begin_program(struct supervisor *supervisor, struct task *task, struct error *err)
{
    if (!process_begin_program(task->process, task, &supervisor->commons, err))
        return false;
    point_at_record(supervisor, task);
    if (!supervisor_notify(supervisor, &(struct notice){ .kind = NOTICE_EXEC, .task = task },
                           err) ||
        !find_modules(supervisor, task, err))
        return false;
    task_resume(task, 0);
    return true;
}

/* The thread that called exec has taken over the id of the process's first. */
static bool on_exec(struct supervisor *supervisor, struct task *first, struct error *err)
{
    unsigned long former = 0;
    ptrace(PTRACE_GETEVENTMSG, first->tracee.pid, NULL, &former);
    struct task *task = find_task(supervisor, (pid_t)former) ?: first;
    task->tracee.pid = first->tracee.pid;
    return (task == first || remove_task(supervisor, first, err)) &&
           begin_program(supervisor, task, err);
}

bool supervisor_launch(struct supervisor *supervisor, const struct spawn *spawn,
                       struct launch_terms terms, thread_id id, pid_t *pid, struct error *err)
{
    struct tracee tracee;
    if (!launch_on_terms(&tracee, spawn, supervisor->commons.fd, terms, err))
        return false;
    ptrace(PTRACE_SETOPTIONS, tracee.pid, NULL,
           (long)(OPTIONS | (terms.filter ? PTRACE_O_TRACESECCOMP : 0)));
    *pid = tracee.pid;
    struct task *task = add_task(supervisor, tracee.pid, TASK_RUNNING);
    struct process *process = *VEC_PUSH(&supervisor->processes, process_new(tracee.pid, NULL));
    return name_task(supervisor, task, process, id, err) && begin_program(supervisor, task, err);
}

static bool on_birth(struct supervisor *supervisor, struct task *task, struct error *err)
{
    point_at_record(supervisor, task);
    task->phase = TASK_RUNNING;
    return notify_and_resume(supervisor, (struct notice){ .kind = NOTICE_BIRTH, .task = task },
                             err);
}

static bool on_clone(struct supervisor *supervisor, struct task *parent, struct error *err)
{
    unsigned long message;
    if (ptrace(PTRACE_GETEVENTMSG, parent->tracee.pid, NULL, &message) < 0)
        return true;
    pid_t tid = (pid_t)message;
    struct process *process = parent->process;
    process->code->may_jump = false;
    if (tgkill(process->tracee.pid, tid, 0) < 0)
        process = *VEC_PUSH(&supervisor->processes, process_new(tid, process));
    struct task *child = find_task(supervisor, tid) ?: add_task(supervisor, tid, TASK_EXPECTED);
    struct notice notice = { .kind = NOTICE_CLONE, .task = parent, .child = child };
    return name_task(supervisor, child, process, thread_id_child(parent->id, ++parent->children),
                     err) &&
           notify_and_resume(supervisor, notice, err) &&
           (child->phase != TASK_UNNAMED || on_birth(supervisor, child, err));
}

/* If the trap was one of ours, the notice is taken and its `regs` say where to go on. */
static bool on_trap(struct supervisor *supervisor, struct notice *notice, struct error *err)
{
    struct task *task = notice->task;
    struct user_regs_struct *regs = notice->regs;
    struct live_code *code = task->process->code;
    remote_addr at = regs->rip;
    if (at == code->loader_hook) { /* the function does nothing, so return from it */
        notice->is_taken = tracee_read(&task->tracee, regs->rsp, &regs->rip, sizeof regs->rip);
        regs->rsp += sizeof regs->rip;
        return find_modules(supervisor, task, err);
    }
    if (!supervisor_notify(supervisor, notice, err))
        return false;
    if (notice->is_taken)
        return true;
    remote_addr copy = cache_lookup(&code->space.cache, at | RF_LOOKUP_PATCHED);
    if (copy) {
        regs->rip = copy;
        return notice->is_taken = true;
    }
    patcher_clear_tripwire(code->patcher, at);
    process_flush(task->process);
    /* The trap may have been removed since it was hit. The program's own comes back at once. */
    uint64_t version = patcher_pages(code->patcher)->version;
    notice->is_taken = space_module_at(&code->space, at) &&
                       (task->retried_at != at || task->retried_version != version);
    task->retried_at = at;
    task->retried_version = version;
    return true;
}

static bool on_signal(struct supervisor *supervisor, struct task *task, int signal,
                      struct error *err)
{
    struct user_regs_struct regs;
    struct error ignored;
    siginfo_t info;
    if (!tracee_get_signal(&task->tracee, &info, &ignored) ||
        !tracee_get_registers(&task->tracee, &regs, &ignored))
        return true;
    struct notice notice = { .kind = NOTICE_TRAP, .task = task, .regs = &regs, .info = &info };
    bool is_fault = info.si_code > 0 &&
                    (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE);
    if (is_fault && signal == SIGILL && !on_trap(supervisor, &notice, err))
        return false;
    if (is_fault && commons_is_agent_code(regs.rip))
        return fail(err, "a thread of %s has too little stack left for the live engine's probes",
                    supervisor->name);
    /* Observers see a fault where the program will. */
    if (is_fault && !notice.is_taken && process_leave_cache(task, &regs, false) &&
        !tracee_set_registers(&task->tracee, &regs, &ignored))
        return true;
    notice.kind = NOTICE_SIGNAL;
    if (!supervisor_notify(supervisor, &notice, err))
        return false;
    if (notice.is_held)
        return true;
    /* The kernel wakes a traced thread even for a signal that it ignores. */
    bool has_changed = notice.is_taken || task_undo_interruption(task, &regs, false) ||
                       process_leave_cache(task, &regs, true);
    if (!has_changed || tracee_set_registers(&task->tracee, &regs, &ignored))
        task_resume(task, notice.is_taken ? 0 : signal);
    return true;
}

static bool on_pause(struct supervisor *supervisor, struct task *task, enum notice_kind kind,
                     struct error *err)
{
    struct user_regs_struct regs;
    struct error ignored;
    if (!tracee_get_registers(&task->tracee, &regs, &ignored) ||
        (kind == NOTICE_INTERRUPTED && task_undo_interruption(task, &regs, true) &&
         !tracee_set_registers(&task->tracee, &regs, &ignored)))
        return true;
    return notify_and_resume(supervisor,
                             (struct notice){ .kind = kind, .task = task, .regs = &regs }, err);
}

static bool on_end(struct supervisor *supervisor, struct task *task, int status,
                   const struct rusage *usage, struct error *err)
{
    struct process *process = task->process;
    pid_t tid = task->tracee.pid;
    if (!remove_task(supervisor, task, err))
        return false;
    if (!process || process->tracee.pid != tid)
        return true;
    /* Its first thread is reported last, but for any whose birth it never lived to see. */
    for (size_t i = supervisor->tasks.len; i-- > 0;)
        if (supervisor->tasks.items[i]->process == process &&
            !remove_task(supervisor, supervisor->tasks.items[i], err))
            return false;
    for (size_t i = supervisor->processes.len; i-- > 0;)
        if (supervisor->processes.items[i] == process)
            VEC_REMOVE(&supervisor->processes, i);
    struct notice notice = {
        .kind = NOTICE_PROCESS_END, .process = process, .status = status, .usage = usage
    };
    bool ok = supervisor_notify(supervisor, &notice, err);
    process_free(process);
    return ok;
}

static bool on_stop(struct supervisor *supervisor, struct task *task, int status, struct error *err)
{
    switch (status >> 16) {
    case 0:
        if (WSTOPSIG(status) == CALL_STEP)
            return on_pause(supervisor, task, NOTICE_CALL_STEP, err);
        return on_signal(supervisor, task, WSTOPSIG(status), err);
    case PTRACE_EVENT_SECCOMP:
        return notify_and_resume(supervisor, (struct notice){ .kind = NOTICE_CALL, .task = task },
                                 err);
    case PTRACE_EVENT_EXEC:
        return on_exec(supervisor, task, err);
    case PTRACE_EVENT_STOP:
        if (task->phase == TASK_EXPECTED)
            return on_birth(supervisor, task, err);
        if (WSTOPSIG(status) == SIGTRAP)
            return on_pause(supervisor, task, NOTICE_INTERRUPTED, err);
        ptrace(PTRACE_LISTEN, task->tracee.pid, NULL, NULL);
        return supervisor_notify(supervisor,
                                 &(struct notice){ .kind = NOTICE_JOB_STOP, .task = task }, err);
    default:
        return on_clone(supervisor, task, err);
    }
}

bool supervisor_serve(struct supervisor *supervisor, int wait_flags, bool *was_idle,
                      struct error *err)
{
    int status;
    struct rusage usage;
    pid_t tid = wait4(-1, &status, OWN_CHILDREN | wait_flags, &usage);
    *was_idle = tid <= 0;
    if (tid <= 0)
        return tid == 0 || errno == EINTR || fail_errno(err, "waiting for the program");
    struct task *task = find_task(supervisor, tid);
    if (!task && WIFSTOPPED(status))
        add_task(supervisor, tid, TASK_UNNAMED);
    else if (task && !WIFSTOPPED(status))
        return on_end(supervisor, task, status, &usage, err);
    else if (task && task->process)
        return on_stop(supervisor, task, status, err);
    return true;
}

bool supervisor_has_news(void)
{
    siginfo_t info = { 0 };
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | OWN_CHILDREN) == 0 && info.si_pid;
}

void supervisor_freeze(struct supervisor *supervisor)
{
    VEC_EACH(task, &supervisor->tasks)
        if ((*task)->phase == TASK_RUNNING && task_look(*task) != ACTIVITY_GONE)
            ptrace(PTRACE_INTERRUPT, (*task)->tracee.pid, NULL, NULL);
    uint64_t deadline_ns = os_now_ns() + FREEZE_NS;
    VEC_EACH(entry, &supervisor->tasks) {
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

void supervisor_end(struct supervisor *supervisor)
{
    VEC_EACH(process, &supervisor->processes)
        kill((*process)->tracee.pid, SIGKILL);
    VEC_EACH(task, &supervisor->tasks)
        if ((*task)->phase == TASK_UNNAMED)
            kill((*task)->tracee.pid, SIGKILL);
    /* A child that was being made meanwhile shows itself by stopping. */
    int status;
    for (pid_t tid; (tid = waitpid(-1, &status, OWN_CHILDREN)) > 0 || errno == EINTR;)
        if (tid > 0 && WIFSTOPPED(status))
            kill(tid, SIGKILL);
    VEC_EACH(task, &supervisor->tasks)
        task_free(*task);
    VEC_EACH(process, &supervisor->processes)
        process_free(*process);
    VEC_FREE(&supervisor->tasks);
    VEC_FREE(&supervisor->processes);
}

void supervisor_free(struct supervisor *supervisor)
{
    commons_close(&supervisor->commons);
    map_free(&supervisor->members);
    VEC_FREE(&supervisor->observers);
}
