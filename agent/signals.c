#include "agent/signals.h"

#include <asm/siginfo.h>
#include <asm/signal.h>
#include <linux/resource.h>

#include "agent/child.h"
#include "agent/clock.h"
#include "agent/probe.h"
#include "agent/process.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/signal_fd.h"
#include "agent/signal_frame.h"
#include "agent/store_buffer.h"
#include "agent/timer.h"

#define UNBLOCKABLE (signal_bit(SIGKILL) | signal_bit(SIGSTOP))
/* SIGSTOP is left to child_control(). An orphaned group ignores the other stop signals. */
#define IGNORED_BY_DEFAULT                                                                   \
    (signal_bit(SIGCHLD) | signal_bit(SIGCONT) | signal_bit(SIGURG) | signal_bit(SIGWINCH) | \
     signal_bit(SIGSTOP) | signal_bit(SIGTSTP) | signal_bit(SIGTTIN) | signal_bit(SIGTTOU))

#define CRASHES                                                                           \
    (signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) | signal_bit(SIGFPE) | \
     signal_bit(SIGABRT) | signal_bit(SIGTRAP) | signal_bit(SIGSYS))

struct pending {
    struct signal_info info;
    struct process *process;
    struct fiber *receiver; /* NULL while every thread blocks a signal for the process */
    bool for_process;
};

static COMMON struct pending queue[4096];
static RUN uint32_t queued;

static bool is_ignored_by(const struct process *process, int number)
{
    uint64_t handler = process->actions[number].handler;
    return handler == (uint64_t)SIG_IGN ||
           (handler == (uint64_t)SIG_DFL && (IGNORED_BY_DEFAULT & signal_bit(number)));
}

static bool is_ignored(int number)
{
    return is_ignored_by(self->process, number);
}

static bool accepts(const struct fiber *fiber, int number)
{
    return (~fiber->mask | fiber->awaited) & signal_bit(number);
}

static struct signal_info dequeue(const struct pending *entry)
{
    struct signal_info info = entry->info;
    if (info.code == SI_TIMER || info.code == SI_KERNEL)
        timer_note_taken(entry->process, &info);
    uint32_t index = (uint32_t)(entry - queue);
    memmove(&queue[index], &queue[index + 1], (--queued - index) * sizeof *queue);
    return info;
}

static struct fiber *choose_receiver(const struct process *process, int number)
{
    FIBER_EACH(fiber, &fiber_all, in_all)
        if (fiber->process == process && accepts(fiber, number))
            return fiber;
    return NULL;
}

static void notify(const struct pending *entry)
{
    struct fiber *receiver = entry->receiver;
    signal_fd_notify(entry->process);
    if (!receiver || !accepts(receiver, entry->info.number))
        return;
    store_buffer_drain(receiver);
    if (receiver->state == RF_PARKED)
        sched_wake(receiver, WAKE_INTERRUPTED);
}

static bool is_over_pending_limit(void)
{
    struct rlimit limit;
    return SYS(getrlimit, RLIMIT_SIGPENDING, &limit) == 0 && queued >= limit.rlim_cur;
}

long signals_send(struct process *process, struct fiber *to, struct signal_info info)
{
    child_control(process, info.number);
    struct fiber *receiver = to ? to : choose_receiver(process, info.number);
    if (is_ignored_by(process, info.number) && receiver &&
        !(receiver->mask & signal_bit(info.number)))
        return 0;
    for (uint32_t i = 0; i < queued; i++) {
        const struct pending *entry = &queue[i];
        bool merges =
            info.number < SIGRTMIN || (info.code == SI_TIMER && entry->info.code == SI_TIMER &&
                                       entry->info.timer == info.timer);
        if (merges && entry->process == process && entry->info.number == info.number &&
            (to ? entry->receiver == to && !entry->for_process : entry->for_process))
            return 0;
    }
    if (info.number >= SIGRTMIN && info.code == SI_QUEUE && is_over_pending_limit())
        return -EAGAIN;
    if (queued == COUNT_OF(queue))
        run_refuse(RF_NO_ROOM, __NR_rt_sigqueueinfo);
    queue[queued] = (struct pending){ info, process, receiver, !to };
    notify(&queue[queued++]);
    return SIGNAL_QUEUED;
}

struct signal_info signals_from_self(uint64_t number, int code)
{
    return (struct signal_info){ .number = (int)number,
                                 .code = code,
                                 .pid = self->process->pid,
                                 .uid = (uint32_t)SYS(getuid, 0) };
}

void signals_log(const struct process *process, int number, enum rf_access access)
{
    probe_access(RF_PLACE_SIGNAL + ((uint64_t)process->space << 32) + 8 * (uint64_t)number, 8,
                 access);
}

void signals_send_to_self(int number)
{
    signals_send(self->process, self, signals_from_self((uint64_t)number, SI_USER));
}

static _Noreturn void die_of(const struct signal_info *info)
{
    bool is_fault = info->code > 0;
    struct rf_ending ending = { .code = (uint32_t)info->number,
                                .detail = is_fault ? (uint32_t)info->code : 0,
                                .address = is_fault ? info->address : 0 };
    if (CRASHES & signal_bit(info->number))
        process_crash(RF_END_SIGNAL, ending, info->number);
    process_die(info->number);
}

static void enter_handler(const struct signal_info *info)
{
    struct signal_action action = self->process->actions[info->number];
    if (action.handler == (uint64_t)SIG_DFL)
        die_of(info);
    if (action.flags & SA_RESETHAND)
        self->process->actions[info->number].handler = (uint64_t)SIG_DFL;
    uint64_t outer_mask = self->mask_is_temporary ? self->saved_mask : self->mask;
    self->mask_is_temporary = false;
    store_buffer_close();
    if (!signal_frame_push(info, &action, outer_mask))
        die_of(&(struct signal_info){ .number = SIGSEGV, .code = SI_KERNEL });
    signals_set_mask(self->mask | action.mask |
                     (action.flags & SA_NODEFER ? 0 : signal_bit(info->number)));
}

void signals_raise_fault(const struct rf_fault *fault)
{
    struct signal_info info = { .number = (int)fault->signal,
                                .code = (int)fault->code,
                                .address = fault->address };
    if (is_ignored(info.number) || (self->mask & signal_bit(info.number)))
        die_of(&info);
    enter_handler(&info);
}

/* The running thread's lowest pending signal in `set`. */
static const struct pending *find_pending(uint64_t set)
{
    const struct pending *found = NULL;
    for (uint32_t i = 0; i < queued; i++) {
        const struct pending *entry = &queue[i];
        if ((entry->receiver == self || (!entry->receiver && entry->process == self->process)) &&
            (set & signal_bit(entry->info.number)) &&
            (!found || entry->info.number < found->info.number))
            found = entry;
    }
    return found;
}

bool signals_are_due(void)
{
    return queued && find_pending(~self->mask);
}

bool signals_restart_calls(void)
{
    const struct pending *entry = find_pending(~self->mask);
    return !entry || is_ignored(entry->info.number) ||
           (self->process->actions[entry->info.number].flags & SA_RESTART);
}

bool signals_deliver(void)
{
    bool delivered = false;
    if (self->process->is_stopped) { /* by this thread */
        sched_make_ready(self);
        sched_run_others();
    }
    for (;;) {
        const struct pending *entry = queued ? find_pending(~self->mask) : NULL;
        if (entry) {
            struct signal_info info = dequeue(entry);
            if (is_ignored(info.number))
                continue;
            enter_handler(&info);
            delivered = true;
        } else if (self->mask_is_temporary) {
            self->mask_is_temporary = false;
            signals_set_mask(self->saved_mask);
        } else {
            return delivered;
        }
    }
}

void signals_set_mask(uint64_t mask)
{
    self->mask = mask & ~UNBLOCKABLE;
    for (uint32_t i = 0; i < queued; i++) {
        struct pending *entry = &queue[i];
        if (entry->for_process && entry->receiver == self && !accepts(self, entry->info.number)) {
            entry->receiver = choose_receiver(self->process, entry->info.number);
            notify(entry);
        }
    }
}

long signals_mask_for_call(uint64_t address)
{
    uint64_t mask;
    if (!address)
        return 0;
    if (!PEEK(&mask, address))
        return -EFAULT;
    self->saved_mask = self->mask;
    self->mask_is_temporary = true;
    signals_set_mask(mask);
    return 0;
}

void signals_forget_thread(void)
{
    signals_set_mask(~(uint64_t)0);
    for (uint32_t i = queued; i-- > 0;)
        if (queue[i].receiver == self)
            dequeue(&queue[i]);
}

void signals_forget_process(bool keeps_pending)
{
    for (uint32_t i = queued; i-- > 0;) {
        if (queue[i].process != self->process)
            continue;
        if (keeps_pending && (queue[i].for_process || queue[i].receiver == self))
            queue[i].receiver = self;
        else
            dequeue(&queue[i]);
    }
}

bool signals_take(uint64_t set, struct signal_info *info)
{
    const struct pending *entry = find_pending(set);
    if (entry && info)
        *info = dequeue(entry);
    return entry;
}

long on_rt_sigaction(struct call *call)
{
    int number = (int)call->arg[0];
    if (number < 1 || number > SIGNAL_COUNT || (call->arg[1] && (UNBLOCKABLE & signal_bit(number))))
        return -EINVAL;
    struct signal_action old = self->process->actions[number], new = old;
    if (call->arg[1] && !PEEK(&new, call->arg[1]))
        return -EFAULT;
    new.mask &= ~UNBLOCKABLE;
    signals_log(self->process, number, call->arg[1] ? RF_WRITE : RF_READ);
    /* A shell's handlers, say, are not what the user is testing. */
    self->process->has_rivals_within |=
        new.handler > (uint64_t)SIG_IGN && !self->process->is_client;
    self->process->actions[number] = new;
    for (uint32_t i = queued; call->arg[1] && is_ignored(number) && i-- > 0;)
        if (queue[i].process == self->process && queue[i].info.number == number)
            dequeue(&queue[i]);
    return !call->arg[2] || POKE(call->arg[2], &old) ? 0 : -EFAULT;
}

long on_rt_sigprocmask(struct call *call)
{
    uint64_t old = self->mask, set;
    if (call->arg[3] != sizeof set)
        return -EINVAL;
    if (call->arg[1]) {
        int how = (int)call->arg[0];
        if (!PEEK(&set, call->arg[1]))
            return -EFAULT;
        if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
            return -EINVAL;
        signals_set_mask(how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set);
    }
    return !call->arg[2] || POKE(call->arg[2], &old) ? 0 : -EFAULT;
}

long on_rt_sigpending(struct call *call)
{
    uint64_t set = 0;
    for (uint32_t i = 0; i < queued; i++)
        if (queue[i].process == self->process &&
            (queue[i].for_process || queue[i].receiver == self))
            set |= signal_bit(queue[i].info.number) & self->mask;
    return POKE(call->arg[0], &set) ? 0 : -EFAULT;
}

long on_pause(struct call *call)
{
    (void)call;
    sched_park(RF_WAIT_SIGNAL, 0, NEVER);
    return -EINTR;
}

long on_rt_sigsuspend(struct call *call)
{
    long error = signals_mask_for_call(call->arg[0]);
    return error ? error : on_pause(call);
}

long on_rt_sigtimedwait(struct call *call)
{
    uint64_t set, deadline;
    long error = PEEK(&set, call->arg[0])
                     ? clock_read_deadline(call->arg[2], CLOCK_RELATIVE, &deadline)
                     : -EFAULT;
    if (error)
        return error;
    set &= ~UNBLOCKABLE;
    enum wake why = WAKE_WOKEN;
    if (!find_pending(set)) {
        self->awaited = set;
        why = sched_park(RF_WAIT_SIGNAL, 0, deadline);
        self->awaited = 0;
    }
    struct whole_signal_info whole = { 0 };
    if (!signals_take(set, &whole.info))
        return why == WAKE_TIMED_OUT ? -EAGAIN : -EINTR;
    return !call->arg[1] || POKE(call->arg[1], &whole) ? whole.info.number : -EFAULT;
}
