#include "daemon/live/task.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "schedules/base/memory.h"

void task_free(struct task *task)
{
    VEC_FREE(&task->overtakers);
    free(task);
}

static bool read_proc(const struct task *task, const char *name, char *text, size_t size)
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
    if (!read_proc(task, "syscall", text, sizeof text) || text[0] == 'r')
        return task->activity = ACTIVITY_BUSY;
    long number = strtol(text, &at, 10);
    for (size_t i = 0; i < COUNT_OF(args); i++)
        args[i] = strtoull(at, &at, 16);
    task->futex = number == SYS_futex ? args[0] : 0;
    /* A first thread that has ended is not reported until the others have. It has no stack. */
    return task->activity = number < 0 && !args[0] ? ACTIVITY_GONE : activity_in_call(number, args);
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
    return read_proc(task, "status", status, sizeof status) && strstr(status, "SigCgt:") &&
           !is_in_mask(status, "SigIgn:", signal) && !is_in_mask(status, "SigCgt:", signal);
}

void task_resume(const struct task *task, int signal)
{
    ptrace(PTRACE_CONT, task->tracee.pid, NULL, (long)signal);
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
        task_resume(task, 0);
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
