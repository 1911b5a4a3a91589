#include "daemon/live/task.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "schedules/base/memory.h"

/* From the kernel's include/linux/errno.h. Only a tracer sees them. */
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };
#define MAX_TIMED_RESTARTS 16

void task_free(struct task *task)
{
    VEC_FREE(&task->overtakers);
    free(task);
}

bool task_read_proc(const struct task *task, const char *name, char *text, size_t size)
{
    struct error ignored;
    AUTO_CLOSE int fd = tracee_open(&task->tracee, name, O_RDONLY, &ignored);
    ssize_t len = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, text, size - 1));
    text[MAX(len, 0)] = '\0';
    return len > 0;
}

static enum activity activity_in_call(long number, const uint64_t *args)
{
    switch (number) {
    case SYS_futex:
        switch (args[1] & FUTEX_CMD_MASK) {
        case FUTEX_WAIT:
        case FUTEX_WAIT_BITSET:
        case FUTEX_LOCK_PI:
        case FUTEX_WAIT_REQUEUE_PI:
            return args[3] ? ACTIVITY_TIMED : ACTIVITY_STUCK;
        default:
            return ACTIVITY_BUSY;
        }
    case SYS_wait4:
    case SYS_waitid:
        return ACTIVITY_STUCK;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
        return ACTIVITY_TIMED;
    case SYS_poll:
        return (int)args[2] < 0 ? ACTIVITY_WAITING : ACTIVITY_TIMED;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (int)args[3] < 0 ? ACTIVITY_WAITING : ACTIVITY_TIMED;
    case SYS_epoll_pwait2:
        return args[3] ? ACTIVITY_TIMED : ACTIVITY_WAITING;
    case SYS_ppoll:
    case SYS_rt_sigtimedwait:
        return args[2] ? ACTIVITY_TIMED : ACTIVITY_WAITING;
    case SYS_select:
    case SYS_pselect6:
        return args[4] ? ACTIVITY_TIMED : ACTIVITY_WAITING;
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_vfork:
        return ACTIVITY_WAITING;
    default: /* asleep for a moment, on a disk or a lock in the kernel */
        return ACTIVITY_BUSY;
    }
}

/* proc(5): "running", or the call's number (-1 for none), its arguments, and two addresses. */
enum activity task_look(struct task *task)
{
    char text[256], *at;
    uint64_t args[6];
    if (!task_read_proc(task, "syscall", text, sizeof text) || text[0] == 'r')
        return task->activity = ACTIVITY_BUSY;
    long number = strtol(text, &at, 10);
    for (size_t i = 0; i < COUNT_OF(args); i++)
        args[i] = strtoull(at, &at, 16);
    task->futex = number == SYS_futex ? args[0] : 0;
    /* A first thread that has ended is not reported until the others have. It has no stack. */
    return task->activity = number < 0 && !args[0] ? ACTIVITY_GONE : activity_in_call(number, args);
}

enum activity task_activity_in_call(const struct user_regs_struct *regs)
{
    const uint64_t args[] = { regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 };
    return activity_in_call((long)regs->orig_rax, args);
}

bool task_will_restart(const struct user_regs_struct *regs)
{
    long error = -(long)regs->rax;
    return (long)regs->orig_rax >= 0 && error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK;
}

/* signal(7) lists the calls that fail after a mere stop. Their timeouts begin anew when they are
 * restarted, so a stream of ignored signals must get through now and then. */
bool task_undo_interruption(struct task *task, struct user_regs_struct *regs, bool is_our_doing)
{
    if ((long)regs->orig_rax < 0 || (long)regs->rax != -EINTR || regs->orig_rax == SYS_close)
        return false;
    if (!is_our_doing && task_activity_in_call(regs) == ACTIVITY_TIMED &&
        ++task->timed_restarts % MAX_TIMED_RESTARTS == 0)
        return false;
    regs->rax = (unsigned long long)-ERESTARTNOHAND;
    return true;
}

static bool is_in_mask(const char *status, const char *label, int signal)
{
    const char *line = strstr(status, label);
    return line && (strtoull(line + strlen(label), NULL, 16) >> (signal - 1) & 1);
}

bool task_dies_of(const struct task *task, int signal)
{
    static const int harmless[] = { SIGCHLD, SIGCONT, SIGURG,  SIGWINCH,
                                    SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU };
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (signal == harmless[i])
            return false;
    char status[8192];
    return task_read_proc(task, "status", status, sizeof status) && strstr(status, "SigCgt:") &&
           !is_in_mask(status, "SigIgn:", signal) && !is_in_mask(status, "SigCgt:", signal);
}

void task_resume(const struct task *task, int signal)
{
    ptrace(task->steps_calls ? PTRACE_SYSCALL : PTRACE_CONT, task->tracee.pid, NULL, (long)signal);
}

/* Signals that come meanwhile stay pending. The trap's own must not be blocked, or the kernel would
 * reset its handler. */
long task_call(const struct task *task, const struct user_regs_struct *regs)
{
    pid_t tid = task->tracee.pid;
    struct user_regs_struct saved, after;
    uint64_t mask, blocked = ~((uint64_t)1 << (SIGTRAP - 1));
    if (ptrace(PTRACE_GETREGS, tid, NULL, &saved) < 0 ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) < 0 ||
        ptrace(PTRACE_SETSIGMASK, tid, sizeof blocked, &blocked) < 0 ||
        ptrace(PTRACE_SETREGS, tid, NULL, regs) < 0)
        return -ESRCH;
    siginfo_t event;
    do {
        ptrace(PTRACE_CONT, tid, NULL, NULL);
        if (TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)tid, &event, WEXITED | WNOWAIT | __WALL)) < 0 ||
            event.si_code != CLD_TRAPPED)
            return -ESRCH;
    } while (event.si_status != SIGTRAP && event.si_status != SIGSEGV);
    if (ptrace(PTRACE_GETREGS, tid, NULL, &after) < 0 ||
        ptrace(PTRACE_SETREGS, tid, NULL, &saved) < 0 ||
        ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask) < 0)
        return -ESRCH;
    return event.si_status == SIGTRAP ? (long)after.rax : -EFAULT;
}
