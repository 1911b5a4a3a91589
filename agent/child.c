#include "agent/child.h"

#include <asm/siginfo.h>
#include <asm/signal.h>
#include <linux/resource.h>
#include <linux/sched.h>
#include <linux/wait.h>

#include "agent/descriptor.h"
#include "agent/host.h"
#include "agent/readiness.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/store_buffer.h"
#include "agent/thread.h"
#include "agent/timer.h"

#define NEW_NAMESPACES                                                                         \
    (CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)
#define MAY_EXECUTE 1 /* X_OK */
#define STATUS_SIGNAL 0x7f
#define STATUS_CONTINUED 0xffff
#define VFORK_STACK 1024 /* bytes above the parent's stack pointer that its child may have set */

static RUN struct list waiters;
static RUN struct fiber *execing;

static long await_vforked(struct process *child)
{
    uint8_t stack[VFORK_STACK];
    uint64_t mask = self->mask;
    long pid = child->pid;
    child->vfork_parent = self;
    self->vfork_stack = stack;
    self->mask = ~(uint64_t)0; /* the wait cannot be interrupted */
    sched_park(RF_WAIT_CHILD, child->pid, NEVER);
    signals_set_mask(mask);
    if (!self->vfork_stack)
        POKE(self->regs.r[RF_RSP], &stack);
    return pid;
}

static void release_vfork_parent(bool with_stack)
{
    struct fiber *parent = self->process->vfork_parent;
    self->process->vfork_parent = NULL;
    if (!parent || parent->state != RF_PARKED)
        return;
    if (with_stack &&
        sys_copy(parent->vfork_stack, (const void *)parent->regs.r[RF_RSP], VFORK_STACK))
        parent->vfork_stack = NULL;
    sched_wake(parent, WAKE_WOKEN);
}

long child_clone(const struct call *call)
{
    uint64_t flags = call->arg[0];
    if (flags & NEW_NAMESPACES)
        return -EPERM;
    if (flags & CLONE_PIDFD)
        return -EINVAL;
    if ((flags & (CLONE_FILES | CLONE_THREAD)) || (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM)
        run_refuse(RF_ODD_CLONE, call->number);
    struct process *process = process_new(self->process);
    if (!process)
        run_refuse(RF_TOO_MANY_PROCESSES, call->number);
    store_buffer_drain(NULL);
    long error = host_fork(process);
    if (error) {
        process_delete(process);
        return error;
    }
    descriptor_note_fork();
    struct fiber *child = thread_create(process, call);
    child->alt_stack = self->alt_stack;
    process->pid = child->tid;
    process->parent = flags & CLONE_PARENT ? self->process->parent : self->process;
    process->exit_signal = flags & CSIGNAL;
    return flags & CLONE_VFORK ? await_vforked(process) : (long)process->pid;
}

long on_fork(struct call *call)
{
    return child_clone(&(struct call){
        call->number, { SIGCHLD | (call->number == __NR_vfork ? CLONE_VM | CLONE_VFORK : 0) } });
}

/* The location on which a process's end and the wait for it meet, so that they are ordered. */
static uint64_t end_location(const struct process *process)
{
    return RF_PLACE_SIGNAL + ((uint64_t)1 << 48) + 8 * (uint64_t)process->pid;
}

static struct signal_info describe_change(const struct process *process)
{
    uint32_t signal = process->status & STATUS_SIGNAL;
    if (process->change)
        signal = process->is_stopped ? SIGSTOP : SIGCONT;
    return (struct signal_info){ .number = SIGCHLD,
                                 .code = process->change
                                             ?: signal ? CLD_KILLED
                                                       : CLD_EXITED,
                                 .pid = process->pid,
                                 .uid = (uint32_t)SYS(getuid, 0),
                                 .value = signal ? signal : process->status >> 8 };
}

static void tell_parent(const struct process *process, struct signal_info info)
{
    FIBER_EACH(waiter, &waiters, in_waiters)
        if (waiter->process == process->parent)
            sched_wake(waiter, WAKE_WOKEN);
    if (process->parent && info.number)
        signals_send(process->parent, NULL, info);
}

static void announce_end(struct process *process)
{
    const struct signal_action *action =
        process->parent ? &process->parent->actions[SIGCHLD] : NULL;
    struct signal_info info = describe_change(process);
    info.number = process->exit_signal;
    if (!action || action->handler == (uint64_t)SIG_IGN || (action->flags & SA_NOCLDWAIT))
        process_delete(process);
    tell_parent(process, info);
}

static void orphan(struct process *child)
{
    do
        child->parent = child->parent->parent;
    while (child->parent && !child->parent->adopts_orphans);
    if (!child->threads)
        announce_end(child);
    else if (child->parent_death_signal)
        signals_send(child, NULL, signals_from_self(child->parent_death_signal, SI_USER));
}

void child_note_end(void)
{
    self->process->change = 0;
    record_event(RF_EVENT_END, end_location(self->process), 0);
    release_vfork_parent(true);
    PROCESS_EACH(child) {
        if (child->parent == self->process) {
            child->vfork_parent = NULL;
            orphan(child);
        }
    }
    announce_end(self->process);
}

void child_control(struct process *process, int signal)
{
    /* With no parent in the run, someone outside would have continued it. */
    if (process->is_stopped ? signal != SIGCONT && signal != SIGKILL
                            : signal != SIGSTOP || !process->parent)
        return;
    process->is_stopped = signal == SIGSTOP;
    process->change = signal == SIGSTOP ? CLD_STOPPED : signal == SIGCONT ? CLD_CONTINUED : 0;
    if (!process->is_stopped)
        sched_continue(process);
    if (!process->change || !process->parent)
        return;
    struct signal_info info = describe_change(process);
    if (process->parent->actions[SIGCHLD].flags & SA_NOCLDSTOP)
        info.number = 0;
    tell_parent(process, info);
}

static bool has_news(const struct process *child, uint64_t options)
{
    if (!child->threads)
        return options & WEXITED;
    return child->change && (options & (child->is_stopped ? WSTOPPED : WCONTINUED));
}

static uint32_t status_of(const struct process *child)
{
    return child->threads ? child->is_stopped ? SIGSTOP << 8 | STATUS_SIGNAL : STATUS_CONTINUED
                          : child->status;
}

static void consume_news(struct process *child)
{
    child->change = 0;
    if (child->threads)
        return;
    self->process->reaped_cpu_ns += child->cpu_ns + child->reaped_cpu_ns;
    process_delete(child);
}

/* `wanted` is as for wait4. Returns 0 with `*changed` NULL if none has news and `options` say not
 * to wait. */
static long await_child(int wanted, uint64_t options, struct process **changed)
{
    for (;;) {
        bool any = false;
        *changed = NULL;
        PROCESS_EACH(child) {
            bool matches = wanted > 0
                               ? child->pid == (uint32_t)wanted
                               : wanted == -1 || child->group == (wanted ? (uint32_t)-wanted
                                                                         : self->process->group);
            if (child->parent != self->process || !matches)
                continue;
            any |= child->threads || (options & WEXITED);
            if (has_news(child, options) && !*changed)
                *changed = child;
        }
        if (*changed && !(*changed)->threads)
            record_access(end_location(*changed), sizeof(uint32_t), RF_READ, false);
        if (*changed || !any || (options & WNOHANG))
            return any ? 0 : -ECHILD;
        list_append(&waiters, &self->in_waiters);
        if (sched_park(RF_WAIT_CHILD, wanted > 0 ? (uint64_t)wanted : 0, NEVER) == WAKE_INTERRUPTED)
            return -ERESTARTSYS;
    }
}

long on_wait4(struct call *call)
{
    struct process *changed;
    struct rusage usage = { 0 };
    long error = await_child((int)call->arg[0], call->arg[2] | WEXITED, &changed);
    if (error || !changed)
        return error;
    uint32_t status = status_of(changed);
    consume_news(changed);
    if ((call->arg[1] && !POKE(call->arg[1], &status)) ||
        (call->arg[3] && !POKE(call->arg[3], &usage)))
        return -EFAULT;
    return changed->pid;
}

long on_waitid(struct call *call)
{
    int id = (int)call->arg[1];
    struct process *changed;
    struct rusage usage = { 0 };
    if (call->arg[0] > P_PGID || !(call->arg[3] & (WEXITED | WSTOPPED | WCONTINUED)))
        return -EINVAL;
    long error = await_child(call->arg[0] == P_ALL   ? -1
                             : call->arg[0] == P_PID ? id
                                                     : -id,
                             call->arg[3], &changed);
    if (error)
        return error;
    struct signal_info info = changed ? describe_change(changed) : (struct signal_info){ 0 };
    if (changed && !(call->arg[3] & WNOWAIT))
        consume_news(changed);
    return (call->arg[2] && !POKE(call->arg[2], &info)) ||
                   (call->arg[4] && !POKE(call->arg[4], &usage))
               ? -EFAULT
               : 0;
}

/* The runner has to stay as it is, to be rewound, so its process moves out first. */
static long leave_runner(void)
{
    long error = host_fork(self->process);
    if (error)
        return error;
    descriptor_leave_behind();
    fiber_switch(self);
    return 0;
}

void child_expect_exec(struct fiber *fiber)
{
    execing = fiber;
}

/* Until the snapshot there is nothing to carry over, and the daemon simply begins again. */
long on_execve(struct call *call)
{
    /* A search along PATH fails many times before it succeeds. */
    long error = call->number == __NR_execve ? SYS(access, call->arg[0], MAY_EXECUTE) : 0;
    if (!error && run_has_snapshot() && host_is_runner())
        error = leave_runner();
    if (error)
        return error;
    descriptor_prepare_exec();
    child_expect_exec(self);
    return sys_forward(call);
}

struct fiber *child_finish_exec(void)
{
    struct process *process = (self = execing)->process;
    bool is_exec = self->state == RF_RUNNING; /* else it is the client, which has not run yet */
    host_own = process->host;
    host_own->real_pid = (uint32_t)SYS(getpid, 0);
    process_end_other_threads();
    signals_forget_process(true);
    timer_forget_process(true);
    descriptor_init(is_exec);
    release_vfork_parent(false);
    for (struct signal_action *action = process->actions; action <= process->actions + SIGNAL_COUNT;
         action++)
        *action = (struct signal_action){ .handler = action->handler == (uint64_t)SIG_IGN
                                                         ? action->handler
                                                         : 0 };
    process->space = process_new_space();
    process->has_rivals_within = false;
    self->tid = process->pid;
    self->alt_stack = (struct alt_stack){ 0 };
    self->fs_base = self->clear_tid = self->robust_list = self->handler_depth = self->passing = 0;
    fiber_restart(self);
    readiness_changed(true); /* for the descriptors that it closed */
    return self;
}
