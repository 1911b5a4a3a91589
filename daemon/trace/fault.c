#include "daemon/trace/fault.h"

#define SYSCALL_LENGTH 2
/* After this many traps in a batch, a thread that traps goes on in relocated code, where the probe
 * costs nanoseconds and not microseconds. */
#define TRAPS_BEFORE_RELOCATING 32

static bool decode_live(const struct guest *guest, remote_addr address, struct insn *insn)
{
    uint8_t bytes[INSN_MAX_LENGTH];
    size_t len = sizeof bytes;
    if (!tracee_read(&guest->stopped->tracee, address, bytes, len))
        len = MIN(len, RF_PAGE - address % RF_PAGE);
    return (len == sizeof bytes || tracee_read(&guest->stopped->tracee, address, bytes, len)) &&
           decode(bytes, len, address, insn);
}

/* Sends the thread to the agent for this instruction, from now on without a stop if it is in a
 * module. */
static bool route(struct guest *guest, struct user_regs_struct *regs, const struct insn *insn,
                  struct error *err)
{
    const struct loaded *loaded = member_module_at(guest->stopped, &guest->space, insn->address);
    struct rf_shared *shared = guest->arena.shared;
    if (loaded)
        patcher_pin(guest->patcher, loaded_site(loaded, insn->address));
    if (!patcher_apply(guest->patcher, err))
        return false;
    regs->rip = loaded ? cache_lookup(&guest->space.cache, insn->address | RF_LOOKUP_PATCHED) : 0;
    if (!regs->rip) {
        shared->sites[0] = insn->site;
        shared->slots.site = shared->slots.resume = 0;
        regs->rip = arena_agent_entries()->enter;
    }
    return tracee_set_registers(&guest->stopped->tracee, regs, err);
}

bool fault_on_syscall(struct guest *guest, struct error *err)
{
    struct user_regs_struct regs;
    struct insn insn;
    if (!tracee_get_registers(&guest->stopped->tracee, &regs, err))
        return false;
    if (!decode_live(guest, regs.rip - SYSCALL_LENGTH, &insn) || !insn.is_site ||
        insn.site.kind != RF_SITE_SYSCALL)
        return fail(
            err, "the program uses int 0x80 or the vsyscall page, which racefuzz does not support");
    regs.rax = regs.orig_rax;
    regs.orig_rax = (unsigned long long)-1; /* skips the call */
    return route(guest, &regs, &insn, err);
}

/* False if the instruction at rip is the program's own. */
static bool pass_trap(struct guest *guest, struct user_regs_struct *regs)
{
    struct rf_shared *shared = guest->arena.shared;
    if (!member_module_at(guest->stopped, &guest->space, regs->rip))
        return false;
    if (patcher_clear_tripwire(guest->patcher, regs->rip)) {
        shared->results[shared->finished % RF_MAX_BATCH].flags |= RF_NEW_CODE;
        return true;
    }
    remote_addr copy = cache_lookup(&guest->space.cache, regs->rip | RF_LOOKUP_PATCHED);
    if (copy && ++guest->traps > TRAPS_BEFORE_RELOCATING && !guest->stopped->is_foreign) {
        remote_addr block = translator_resolve(guest->translator, regs->rip);
        copy = block != regs->rip ? block : copy;
    }
    regs->rip = copy ? copy : regs->rip;
    return copy != 0;
}

/* Undoes what relocation and the agent's last jump did to the registers. */
static bool find_original_address(struct guest *guest, struct user_regs_struct *regs, int signal,
                                  struct error *err)
{
    const struct rf_slots *slots = &guest->arena.shared->slots;
    unsigned past = signal == SIGTRAP; /* int3 has been executed */
    const struct origin *origin = cache_origin(&guest->space.cache, regs->rip - past);
    struct insn insn;
    if (origin) {
        if (origin->borrowed != RF_NO_REGISTER)
            *tracee_register(regs, origin->borrowed) =
                origin->borrowed == RF_RCX ? slots->rcx : slots->scratch;
        regs->rip = origin->address + past;
    } else if (regs->rip - RF_BASE < arena_agent_size() || !guest->stopped->is_started) {
        bool is_leaving = decode_live(guest, regs->rip, &insn) && insn.flow == FLOW_INDIRECT_JUMP &&
                          insn.is_rip_relative;
        if (!is_leaving ||
            !tracee_read(&guest->stopped->tracee, insn.target, &regs->rip, sizeof regs->rip))
            return fail(err, "internal error: SIG%s in racefuzz's agent at %#llx",
                        sigabbrev_np(signal), regs->rip);
    }
    return true;
}

static bool hand_to_agent(struct guest *guest, struct user_regs_struct *regs, const siginfo_t *info,
                          struct error *err)
{
    struct rf_shared *shared = guest->arena.shared;
    remote_addr faulting = regs->rip, address = (remote_addr)info->si_addr;
    if (!find_original_address(guest, regs, info->si_signo, err))
        return false;
    shared->fault = (struct rf_fault){ address == faulting ? regs->rip : address,
                                       (uint32_t)info->si_signo, (uint32_t)info->si_code };
    shared->slots.target = regs->rip;
    shared->slots.site = RF_ENTER_FAULT;
    regs->rip = arena_agent_entries()->enter;
    return tracee_set_registers(&guest->stopped->tracee, regs, err);
}

static bool is_fault(const siginfo_t *info)
{
    int number = info->si_signo;
    return info->si_code > 0 && (number == SIGSEGV || number == SIGBUS || number == SIGILL ||
                                 number == SIGFPE || number == SIGTRAP);
}

bool fault_on_signal(struct guest *guest, struct user_regs_struct *regs, struct error *err)
{
    const struct rf_entries *entries = arena_agent_entries();
    siginfo_t info;
    struct insn insn;
    if (!tracee_get_signal(&guest->stopped->tracee, &info, err))
        return false;
    if (!is_fault(&info)) /* the agent makes the target's signals itself */
        return true;
    if (regs->rip >= entries->copy && regs->rip < entries->copy_failed) {
        regs->rip = entries->copy_failed;
        return tracee_set_registers(&guest->stopped->tracee, regs, err);
    }
    if (info.si_signo == SIGILL && pass_trap(guest, regs))
        return tracee_set_registers(&guest->stopped->tracee, regs, err);
    if (info.si_signo == SIGSEGV && info.si_code == SI_KERNEL &&
        decode_live(guest, regs->rip, &insn) && insn.is_site &&
        (insn.site.kind == RF_SITE_RDTSC || insn.site.kind == RF_SITE_RDTSCP))
        return route(guest, regs, &insn, err);
    return hand_to_agent(guest, regs, &info, err);
}
