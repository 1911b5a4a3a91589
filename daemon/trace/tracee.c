#include "daemon/trace/tracee.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "schedules/base/memory.h"

bool tracee_seize(struct tracee *tracee, pid_t pid, struct error *err)
{
    *tracee = (struct tracee){ .pid = pid };
    long options =
        PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK;
    if (ptrace(PTRACE_SEIZE, pid, NULL, options) < 0)
        return fail(err, "ptrace is refused (%s); `racefuzz doctor` names the remedy",
                    strerror(errno));
    return true;
}

static void close_memory(struct tracee *tracee)
{
    if (tracee->memory_fd > 0)
        close(tracee->memory_fd);
    tracee->memory_fd = 0;
}

static struct stop decode_stop(struct tracee *tracee, int status)
{
    unsigned long child = 0;
    switch (status >> 16) {
    case 0:
        return (struct stop){ STOP_SIGNAL, WSTOPSIG(status) };
    case PTRACE_EVENT_SECCOMP:
        return (struct stop){ STOP_SYSCALL, 0 };
    case PTRACE_EVENT_EXEC:
        close_memory(tracee); /* it names the old address space */
        return (struct stop){ STOP_EXEC, 0 };
    case PTRACE_EVENT_FORK:
        ptrace(PTRACE_GETEVENTMSG, tracee->pid, NULL, &child);
        return (struct stop){ STOP_FORK, (int)child };
    default:
        return (struct stop){ STOP_PAUSED, 0 };
    }
}

bool tracee_wait(struct tracee *tracee, struct stop *stop, struct error *err)
{
    int status;
    *stop = (struct stop){ STOP_NONE, 0 };
    if (waitpid(tracee->pid, &status, __WALL) < 0)
        return errno == EINTR || fail_errno(err, "waiting for the program");
    if (WIFSTOPPED(status)) {
        *stop = decode_stop(tracee, status);
        return true;
    }
    *stop = WIFEXITED(status) ? (struct stop){ STOP_EXITED, WEXITSTATUS(status) }
                              : (struct stop){ STOP_KILLED, WTERMSIG(status) };
    close_memory(tracee);
    tracee->pid = 0;
    return true;
}

bool tracee_await(struct tracee *tracee, struct stop *stop, struct error *err)
{
    do {
        if (!tracee_wait(tracee, stop, err))
            return false;
    } while (stop->kind == STOP_NONE);
    return tracee->pid || fail(err, "the program was killed from outside");
}

pid_t tracee_next_to_report(void)
{
    siginfo_t info = { 0 };
    return waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD) == 0
               ? info.si_pid
               : 0;
}

void tracee_resume(const struct tracee *tracee)
{
    ptrace(PTRACE_CONT, tracee->pid, NULL, NULL);
}

void tracee_step(const struct tracee *tracee)
{
    ptrace(PTRACE_SINGLESTEP, tracee->pid, NULL, NULL);
}

void tracee_interrupt(const struct tracee *tracee)
{
    ptrace(PTRACE_INTERRUPT, tracee->pid, NULL, NULL);
}

bool tracee_halt(struct tracee *tracee, struct error *err)
{
    struct stop stop;
    tracee_interrupt(tracee);
    return tracee_await(tracee, &stop, err);
}

void tracee_kill(struct tracee *tracee)
{
    struct stop stop;
    struct error ignored;
    if (tracee->pid > 0)
        kill(tracee->pid, SIGKILL);
    while (tracee->pid > 0 && tracee_wait(tracee, &stop, &ignored))
        continue;
    close_memory(tracee);
    tracee->pid = 0;
}

bool tracee_get_registers(const struct tracee *tracee, struct user_regs_struct *regs,
                          struct error *err)
{
    return ptrace(PTRACE_GETREGS, tracee->pid, NULL, regs) == 0 ||
           fail_errno(err, "reading the program's registers");
}

bool tracee_set_registers(const struct tracee *tracee, const struct user_regs_struct *regs,
                          struct error *err)
{
    return ptrace(PTRACE_SETREGS, tracee->pid, NULL, regs) == 0 ||
           fail_errno(err, "setting the program's registers");
}

bool tracee_get_signal(const struct tracee *tracee, siginfo_t *info, struct error *err)
{
    return ptrace(PTRACE_GETSIGINFO, tracee->pid, NULL, info) == 0 ||
           fail_errno(err, "reading the program's signal");
}

bool tracee_get_vectors(const struct tracee *tracee, uint8_t *area, size_t *size, struct error *err)
{
    struct iovec vector = { memset(area, 0, TRACEE_VECTORS_SIZE), TRACEE_VECTORS_SIZE };
    if (ptrace(PTRACE_GETREGSET, tracee->pid, NT_X86_XSTATE, &vector) < 0)
        return fail_errno(err, "reading the program's vector registers");
    *size = vector.iov_len;
    return true;
}

bool tracee_set_vectors(const struct tracee *tracee, const uint8_t *area, size_t size,
                        struct error *err)
{
    struct iovec vector = { (void *)area, size };
    return ptrace(PTRACE_SETREGSET, tracee->pid, NT_X86_XSTATE, &vector) == 0 ||
           fail_errno(err, "setting the program's vector registers");
}

unsigned long long *tracee_register(struct user_regs_struct *regs, unsigned number)
{
    unsigned long long *const by_number[] = {
        &regs->rax, &regs->rcx, &regs->rdx, &regs->rbx, &regs->rsp, &regs->rbp,
        &regs->rsi, &regs->rdi, &regs->r8,  &regs->r9,  &regs->r10, &regs->r11,
        &regs->r12, &regs->r13, &regs->r14, &regs->r15,
    };
    return by_number[number];
}

bool tracee_read(const struct tracee *tracee, remote_addr from, void *to, size_t len)
{
    struct iovec local = { to, len }, remote = { (void *)from, len };
    return process_vm_readv(tracee->pid, &local, 1, &remote, 1, 0) == (ssize_t)len;
}

int tracee_open(const struct tracee *tracee, const char *name, int flags, struct error *err)
{
    AUTO_FREE char *path = must_format("/proc/%d/%s", tracee->pid, name);
    int fd = open(path, flags | O_CLOEXEC);
    if (fd < 0)
        error_set_errno(err, "%s", path);
    return fd;
}

/* A name by which racefuzz reaches the file that the tracee calls `path`. */
static char *find_file(const struct tracee *tracee, const char *path)
{
    AUTO_FREE char *inside = must_format("/proc/%d/root%s", tracee->pid, path);
    struct stat theirs, ours;
    /* An overlay shows an unchanged file with its own inode number, on another device. */
    bool is_same = stat(inside, &theirs) < 0 ||
                   (stat(path, &ours) == 0 && ours.st_ino == theirs.st_ino &&
                    memcmp(&ours.st_ctim, &theirs.st_ctim, sizeof ours.st_ctim) == 0);
    return is_same ? must_strdup(path) : TAKE_PTR(inside);
}

char *tracee_read_link(const struct tracee *tracee, const char *name)
{
    AUTO_FREE char *path = must_format("/proc/%d/%s", tracee->pid, name);
    char text[PATH_MAX];
    ssize_t len = readlink(path, text, sizeof text - 1);
    if (len < 0)
        return NULL;
    text[len] = '\0';
    return *text == '/' ? find_file(tracee, text) : must_strdup(text);
}

bool tracee_write(struct tracee *tracee, remote_addr to, const void *from, size_t len,
                  struct error *err)
{
    if (tracee->memory_fd <= 0 && (tracee->memory_fd = tracee_open(tracee, "mem", O_RDWR, err)) < 0)
        return false;
    if (pwrite(tracee->memory_fd, from, len, (off_t)to) != (ssize_t)len)
        return fail_errno(err, "patching the program at %#lx", to);
    return true;
}
