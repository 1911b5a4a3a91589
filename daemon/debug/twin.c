#include "daemon/debug/twin.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "daemon/live/task.h"
#include "daemon/trace/filter.h"
#include "daemon/trace/mappings.h"
#include "daemon/trace/pagemap.h"
#include "daemon/trace/ticker.h"

#define AT_SYSTEM_CALL (SIGTRAP | 0x80)
#define MAX_WRITE 65536

static const uint8_t gate_code[] = { 0x0f, 0x05, 0xcc }; /* syscall; int3 */

static long make_call(const struct tracee *tracee, remote_addr gate, long number, uint64_t first,
                      uint64_t second, uint64_t third)
{
    struct rf_regs regs = {
        .rip = gate,
        .r = { [RF_RAX] = (uint64_t)number, [RF_RDI] = first, [RF_RSI] = second, [RF_RDX] = third }
    };
    struct user_regs_struct general = registers_from_agent(&regs, 0);
    return task_call(&(struct task){ .tracee = *tracee }, &general);
}

/* The program's entry point is borrowed for the call. */
static bool fork_process(struct tracee *twin, const struct view_process *process, remote_addr gate,
                         struct error *err)
{
    struct tracee *tracee = process->tracee;
    uint8_t saved[sizeof gate_code];
    if (!tracee_read(tracee, gate, saved, sizeof saved))
        return fail(err, "the program's entry point cannot be read");
    if (!tracee_write(tracee, gate, gate_code, sizeof gate_code, err))
        return false;
    long pid = make_call(tracee, gate, SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0);
    *twin = (struct tracee){ .pid = (pid_t)MAX(pid, 0) };
    if (!tracee_write(tracee, gate, saved, sizeof saved, err))
        return false;
    struct stop stop;
    return pid > 0 ? tracee_await(twin, &stop, err)
                   : fail(err, "forking the program: %s", strerror((int)-pid));
}

static bool restore_code(struct tracee *twin, const struct view_process *process,
                         const struct mappings *mappings, struct error *err)
{
    AUTO_CLOSE int pagemap = tracee_open(twin, "pagemap", O_RDONLY, err);
    AUTO_VEC page_runs changed = { 0 };
    VEC_EACH(mapping, &mappings->list)
        if (mapping->is_executable &&
            view_is_code(process, mapping->start, mapping->end - mapping->start) &&
            (pagemap < 0 ||
             !pagemap_find_private(pagemap, mapping->start, mapping->end, &changed, err)))
            return false;
    uint8_t page[RF_PAGE];
    VEC_EACH(run, &changed)
        for (remote_addr at = run->start; at < run->end; at += RF_PAGE)
            if (!tracee_write(twin, at, page, view_read(process, at, page, sizeof page), err))
                return false;
    return true;
}

static bool cut_off(struct tracee *twin, const struct view_process *process, remote_addr gate,
                    struct error *err)
{
    AUTO(mappings_free) struct mappings mappings = { 0 };
    if (!mappings_read(&mappings, twin, err))
        return false;
    VEC_EACH(mapping, &mappings.list)
        if (mapping->is_shared_writable && make_call(twin, gate, SYS_mprotect, mapping->start,
                                                     mapping->end - mapping->start, PROT_READ) != 0)
            return fail(err, "shared memory at %#lx cannot be protected", mapping->start);
    make_call(twin, gate, SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE, 0);
    ptrace(PTRACE_SETOPTIONS, twin->pid, NULL,
           PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD);
    return restore_code(twin, process, &mappings, err);
}

bool twin_make(struct tracee *twin, const struct view_process *process, struct error *err)
{
    remote_addr gate = view_auxiliary_value(process, AT_ENTRY);
    if (process->is_asleep && !tracee_halt(process->tracee, err))
        return false;
    bool is_forked = fork_process(twin, process, gate, err);
    if (process->is_asleep)
        tracee_resume(process->tracee);
    if (is_forked && cut_off(twin, process, gate, err))
        return true;
    tracee_kill(twin);
    return false;
}

static bool touches_shared_memory(const struct tracee *twin, remote_addr start, remote_addr end)
{
    AUTO(mappings_free) struct mappings mappings = { 0 };
    struct error ignored;
    bool touches = !mappings_read(&mappings, twin, &ignored);
    VEC_EACH(mapping, &mappings.list)
        touches |= mapping->is_shared && mapping->start < end && mapping->end > start;
    return touches;
}

static bool is_harmless(const struct tracee *twin, const struct user_regs_struct *regs)
{
    switch (regs->orig_rax) {
    case SYS_mmap:
        return (regs->r10 & MAP_TYPE) == MAP_PRIVATE;
    case SYS_futex:
        return (regs->rsi & ~(uint64_t)FUTEX_CLOCK_REALTIME) == FUTEX_WAKE_PRIVATE;
    case SYS_mprotect:
        return !touches_shared_memory(twin, regs->rdi, regs->rdi + regs->rsi);
    case SYS_munmap:
    case SYS_mremap:
    case SYS_fstat:
    case SYS_newfstatat:
    case SYS_getcwd:
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getrandom:
    case SYS_rt_sigprocmask:
        return true;
    default:
        return false;
    }
}

static long show_bytes(const struct tracee *twin, struct iovec bytes, struct console *console)
{
    size_t len = MIN(bytes.iov_len, MAX_WRITE);
    AUTO_FREE char *copy = must_alloc(len + 1, 1);
    if (!tracee_read(twin, (remote_addr)bytes.iov_base, copy, len))
        return -EFAULT;
    console_put_output(console, copy, len);
    return (long)len;
}

static long show_pieces(const struct tracee *twin, const struct user_regs_struct *regs,
                        struct console *console)
{
    long total = 0;
    for (uint64_t i = 0; i < MIN(regs->rdx, UIO_MAXIOV); i++) {
        struct iovec piece;
        long shown = tracee_read(twin, regs->rsi + i * sizeof piece, &piece, sizeof piece)
                         ? show_bytes(twin, piece, console)
                         : -EFAULT;
        if (shown < 0)
            return total ?: shown;
        total += shown;
        if ((size_t)shown < piece.iov_len)
            break;
    }
    return total;
}

/* False if it has no stand-in. */
static bool stand_in(const struct tracee *twin, const struct user_regs_struct *regs,
                     struct console *console, long *result)
{
    bool is_to_stream = regs->rdi == STDOUT_FILENO || regs->rdi == STDERR_FILENO;
    if (regs->orig_rax == SYS_write && is_to_stream)
        *result = show_bytes(twin, (struct iovec){ (void *)regs->rsi, regs->rdx }, console);
    else if (regs->orig_rax == SYS_writev && is_to_stream)
        *result = show_pieces(twin, regs, console);
    else if (regs->orig_rax == SYS_ioctl && is_to_stream)
        *result = -ENOTTY;
    else if (regs->orig_rax == SYS_brk) /* no room, so malloc maps some */
        *result = 0;
    else
        return false;
    return true;
}

static bool enter_call(const struct tracee *twin, struct user_regs_struct *regs,
                       struct console *console, struct error *err)
{
    if (is_harmless(twin, regs))
        return true;
    long number = (long)regs->orig_rax, result = -ENOSYS;
    bool goes_on = stand_in(twin, regs, console, &result);
    regs->orig_rax = -1ULL; /* skips it */
    regs->rax = (uint64_t)result;
    if (!tracee_set_registers(twin, regs, err))
        return false;
    AUTO_FREE char *name = filter_syscall_name((int)number);
    return goes_on || (number == SYS_futex
                           ? fail(err, "it would wait for another thread")
                           : fail(err, "it makes the system call %s, which is not allowed", name));
}

static bool follow(struct tracee *twin, remote_addr goal, struct console *console, int *signal,
                   struct error *err)
{
    struct stop stop = { STOP_PAUSED, 0 };
    for (struct user_regs_struct regs;;) {
        if (stop.kind != STOP_NONE)
            ptrace(PTRACE_SYSCALL, twin->pid, NULL, NULL);
        if (!tracee_wait(twin, &stop, err))
            return false;
        if (link_is_interrupted(console->link)) {
            *signal = SIGINT;
            return (stop.kind != STOP_NONE || tracee_halt(twin, err)) &&
                   fail(err, "it was interrupted");
        }
        if (stop.kind == STOP_NONE)
            continue;
        if (!tracee_get_registers(twin, &regs, err))
            return false;
        if (stop.kind == STOP_SIGNAL && stop.number != AT_SYSTEM_CALL) {
            *signal = stop.number;
            regs.rip -= stop.number == SIGTRAP;
            return regs.rip == goal ? tracee_set_registers(twin, &regs, err)
                                    : fail(err, "it got SIG%s", sigabbrev_np(stop.number));
        }
        bool is_entering =
            stop.kind == STOP_SIGNAL && regs.rax == (uint64_t)-ENOSYS && regs.orig_rax != -1ULL;
        if (is_entering && !enter_call(twin, &regs, console, err))
            return false;
    }
}

bool twin_run(struct tracee *twin, struct registers *registers, remote_addr goal,
              struct console *console, int *signal, struct error *err)
{
    AUTO(ticker_delete) struct ticker ticker = { 0 };
    uint8_t vectors[TRACEE_VECTORS_SIZE];
    size_t size;
    *signal = SIGSYS;
    registers->general.orig_rax = -1ULL;
    /* The goal is mostly on the stack, where coming to it is a fault anyway. */
    if (!ticker_create(&ticker, err) || !tracee_write(twin, goal, &gate_code[2], 1, err) ||
        !tracee_get_vectors(twin, vectors, &size, err))
        return false;
    registers_store_vectors(registers, vectors);
    if (!tracee_set_vectors(twin, vectors, size, err) ||
        !tracee_set_registers(twin, &registers->general, err))
        return false;
    ticker_set(&ticker, true);
    bool has_returned = follow(twin, goal, console, signal, err);
    struct error ignored;
    if (tracee_get_registers(twin, &registers->general, &ignored) &&
        tracee_get_vectors(twin, vectors, &size, &ignored))
        registers_load_vectors(registers, vectors);
    return has_returned;
}
