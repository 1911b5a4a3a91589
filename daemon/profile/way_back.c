#include "daemon/profile/way_back.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

static const struct origin *find_origin(const struct live_code *code, remote_addr address,
                                        bool *fits)
{
    VEC_EACH(annex, &code->annexes) {
        const struct origin *origin = cache_origin(&(*annex)->cache, address);
        if (origin) {
            *fits =
                origin->fit == FIT_THROUGHOUT ||
                (origin->fit == FIT_AT_START && (*annex)->cache.base + origin->offset == address);
            return origin;
        }
    }
    return NULL;
}

/* The signal that it stopped with, or 0 if it has died, which the next wait says too. */
static int step(pid_t tid, struct user_regs_struct *regs)
{
    siginfo_t event;
    if (ptrace(PTRACE_SINGLESTEP, tid, NULL, NULL) < 0 ||
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)tid, &event, WEXITED | WNOWAIT | __WALL)) < 0 ||
        event.si_code != CLD_TRAPPED || ptrace(PTRACE_GETREGS, tid, NULL, regs) < 0)
        return 0;
    return event.si_status;
}

/* Other signals stay pending meanwhile. A fault comes again when the original is run. */
static void step_until_it_fits(const struct task *task, struct user_regs_struct *regs)
{
    pid_t tid = task->tracee.pid;
    uint64_t mask, blocked = ~((uint64_t)1 << (SIGTRAP - 1) | (uint64_t)1 << (SIGSEGV - 1) |
                               (uint64_t)1 << (SIGBUS - 1));
    if (ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) < 0 ||
        ptrace(PTRACE_SETSIGMASK, tid, sizeof blocked, &blocked) < 0)
        return;
    bool owes_stop = false;
    for (bool fits = false; !fits;) {
        int status = step(tid, regs);
        siginfo_t info;
        /* One from a timer would only have been a sample. */
        owes_stop |= status == SIGSTOP && ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) == 0 &&
                     info.si_code != SI_TIMER;
        if (status == SIGSTOP || status >> 8 == PTRACE_EVENT_STOP)
            continue;
        if (status != SIGTRAP || !find_origin(task->process->code, regs->rip, &fits))
            break;
    }
    ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
    if (owes_stop)
        kill(tid, SIGSTOP);
}

static remote_addr door_origin(const struct live_code *code, remote_addr address)
{
    VEC_EACH(annex, &code->annexes) {
        remote_addr entry = address ? map_get(&(*annex)->mirror.origins, address) : 0;
        if (entry)
            return entry;
    }
    return 0;
}

struct way_back way_back_take(const struct task *task, const struct tally_sheet *sheet,
                              struct user_regs_struct *regs, bool has_faulted)
{
    const struct live_code *code = task->process->code;
    remote_addr was_at = regs->rip;
    bool fits = false;
    const struct origin *origin = find_origin(code, regs->rip, &fits);
    if (origin && !fits && !has_faulted) {
        step_until_it_fits(task, regs);
        origin = find_origin(code, regs->rip, &fits);
    }
    regs->rip = origin ? origin->address : door_origin(code, regs->rip) ?: regs->rip;
    if (origin && origin->borrowed < RF_NO_REGISTER)
        *tracee_register(regs, origin->borrowed) =
            origin->borrowed == RF_RCX ? sheet->rcx : sheet->scratch;
    if (regs->rip == was_at || ptrace(PTRACE_SETREGS, task->tracee.pid, NULL, regs) < 0)
        return (struct way_back){ 0 };
    return (struct way_back){ true, origin, origin && origin->is_counted };
}
