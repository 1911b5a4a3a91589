#include "daemon/profile/mending.h"

#include <limits.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#define SYSCALL_SIZE 2
#define MEMORY_DEVICES 1        /* the major number of /dev/zero and /dev/urandom */
#define MAX_TRANSFER 0x7ffff000 /* write(2) */

void mending_free(struct mending *mending)
{
    VEC_FREE(&mending->calls);
}

static bool is_stream(const struct task *task, int their_fd)
{
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, task->process->tracee.pid, 0);
    AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_getfd, process, their_fd, 0);
    int type;
    return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type }) == 0 &&
           type == SOCK_STREAM;
}

/* Whether only a signal, an error or O_NONBLOCK makes this call stop short. */
static bool promises_all(const struct task *task, const struct user_regs_struct *call)
{
    uint64_t number = call->orig_rax;
    if (number == SYS_getrandom || number == SYS_sendto || number == SYS_sendmsg)
        return true;
    if (number == SYS_recvfrom)
        return (call->r10 & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
               is_stream(task, (int)call->rdi);
    if (number != SYS_read && number != SYS_write && number != SYS_writev)
        return false;
    AUTO_FREE char *path = must_format("/proc/%d/fd/%d", task->tracee.pid, (int)call->rdi);
    struct stat status;
    if (stat(path, &status) < 0)
        return false;
    return number == SYS_read ? S_ISCHR(status.st_mode) && major(status.st_rdev) == MEMORY_DEVICES
                              : !S_ISREG(status.st_mode);
}

/* What is left of the buffer that byte `done` of a vector is in. */
static struct extent rest_of_vector(const struct task *task, remote_addr vector, uint64_t count,
                                    uint64_t done)
{
    uint64_t part[2];
    for (uint64_t i = 0; i < MIN(count, IOV_MAX) &&
                         tracee_read(&task->tracee, vector + i * sizeof part, part, sizeof part);
         i++, done -= part[1])
        if (done < part[1])
            return (struct extent){ part[0] + done, part[0] + part[1] };
    return (struct extent){ 0 };
}

/* Makes `regs`, which are just after a system call, do the next part of `call`, if there is one. */
static bool aim_at_rest(const struct task *task, const struct user_regs_struct *call,
                        struct user_regs_struct *regs)
{
    uint64_t number = call->orig_rax, done = call->rax;
    struct extent rest = { call->rsi + done, call->rsi + call->rdx };
    struct msghdr message;
    if (number == SYS_getrandom)
        rest = (struct extent){ call->rdi + done, call->rdi + call->rsi };
    else if (number == SYS_writev)
        rest = rest_of_vector(task, call->rsi, call->rdx, done);
    else if (number == SYS_sendmsg)
        rest = tracee_read(&task->tracee, call->rsi, &message, sizeof message)
                   ? rest_of_vector(task, (remote_addr)message.msg_iov, message.msg_iovlen, done)
                   : (struct extent){ 0 };
    if (rest.start >= rest.end || done >= MAX_TRANSFER)
        return false;
    regs->rip -= SYSCALL_SIZE;
    regs->orig_rax = -1ULL;
    regs->rax = number == SYS_writev ? SYS_write : number == SYS_sendmsg ? SYS_sendto : number;
    *(number == SYS_getrandom ? &regs->rdi : &regs->rsi) = rest.start;
    *(number == SYS_getrandom ? &regs->rsi : &regs->rdx) =
        MIN(rest.end - rest.start, MAX_TRANSFER - done);
    if (number == SYS_sendmsg) {
        regs->r10 = call->rdx;
        regs->r8 = regs->r9 = 0;
    }
    return true;
}

static void set_registers(const struct notice *notice)
{
    ptrace(PTRACE_SETREGS, notice->task->tracee.pid, NULL, notice->regs);
}

static void begin(struct mending *mending, const struct notice *notice)
{
    struct user_regs_struct call = *notice->regs;
    if ((int64_t)call.orig_rax < 0 || (int64_t)call.rax <= 0 ||
        !promises_all(notice->task, &call) || !aim_at_rest(notice->task, &call, notice->regs))
        return;
    VEC_PUSH(&mending->calls, (struct mended_call){ notice->task, .regs = call });
    notice->task->steps_calls = true;
    set_registers(notice);
}

/* Returns whether it is over. */
static bool go_on(struct mended_call *call, const struct notice *notice)
{
    if (notice->kind == NOTICE_CALL_STEP) {
        call->is_in_call = !call->is_in_call;
        if (call->is_in_call)
            return false;
        int64_t moved = (int64_t)notice->regs->rax;
        call->regs.rax += (uint64_t)MAX(moved, 0);
        if (moved > 0 && aim_at_rest(call->task, &call->regs, notice->regs)) {
            set_registers(notice);
            return false;
        }
    } else if (notice->kind != NOTICE_SIGNAL) { /* which may rightly cut it short */
        return notice->kind == NOTICE_THREAD_END || notice->kind == NOTICE_EXEC;
    }
    *notice->regs = call->regs;
    set_registers(notice);
    return true;
}

void mending_notice(struct mending *mending, struct notice *notice)
{
    for (size_t i = 0; i < mending->calls.len; i++) {
        if (mending->calls.items[i].task != notice->task)
            continue;
        if (go_on(&mending->calls.items[i], notice)) {
            notice->task->steps_calls = false;
            VEC_REMOVE(&mending->calls, i);
        }
        return;
    }
    if (notice->kind == NOTICE_INTERRUPTED)
        begin(mending, notice);
}
