#include "agent/thread.h"

#include <asm/prctl.h>
#include <linux/membarrier.h>
#include <linux/prctl.h>
#include <linux/sched.h>

#include "agent/child.h"
#include "agent/comm.h"
#include "agent/futex.h"
#include "agent/probe.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/signals.h"
#include "agent/store_buffer.h"

#define SHARES_EVERYTHING (CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES)

struct fiber *thread_create(struct process *process, const struct call *call)
{
    uint64_t flags = call->arg[0], stack = call->arg[1];
    run_start();
    struct fiber *child = fiber_new(thread_id_child(self->id, ++self->children), process);
    if (!child)
        run_refuse(RF_TOO_MANY_THREADS, call->number);
    child->regs = self->regs;
    child->regs.r[RF_RAX] = 0;
    child->regs.r[RF_RCX] = child->regs.rip += 2; /* past the `syscall` */
    child->regs.r[RF_R11] = child->regs.flags;
    child->regs.r[RF_RSP] = stack ? stack : self->regs.r[RF_RSP];
    child->stack_top = stack ? stack : self->stack_top;
    child->fs_base = flags & CLONE_SETTLS ? call->arg[4] : self->fs_base;
    child->mask = self->mask;
    child->priority = priority_inherit(&self->priority);
    child->set_tid = flags & CLONE_CHILD_SETTID ? call->arg[3] : 0;
    child->clear_tid = flags & CLONE_CHILD_CLEARTID ? call->arg[3] : 0;
    __builtin_memcpy(child->name, self->name, sizeof child->name);
    if (flags & CLONE_PARENT_SETTID)
        POKE(call->arg[2], &child->tid);
    record_event(RF_EVENT_CREATE, child->id, child->index);
    sched_make_ready(child);
    return child;
}

long on_clone(struct call *call)
{
    if ((call->arg[0] & SHARES_EVERYTHING) != SHARES_EVERYTHING)
        return child_clone(call);
    self->process->has_rivals_within = true;
    self->process->is_tool = false;
    return thread_create(self->process, call)->tid;
}

long on_exit_group(struct call *call)
{
    process_exit((uint8_t)call->arg[0]);
}

long on_exit(struct call *call)
{
    struct process *process = self->process;
    if (self->tid == process->pid)
        process->first_thread_status = (uint8_t)call->arg[0];
    if (process->threads == 1)
        process_exit(process->first_thread_status);
    record_event(RF_EVENT_END, self->clear_tid, 0);
    futex_abandon_robust_locks();
    signals_forget_thread();
    uint32_t zero = 0;
    if (self->clear_tid && POKE(self->clear_tid, &zero))
        futex_wake(self->clear_tid, 1);
    sched_end_thread();
}

long on_gettid(struct call *call)
{
    (void)call;
    return self->tid;
}

long on_set_tid_address(struct call *call)
{
    self->clear_tid = call->arg[0];
    return self->tid;
}

long on_set_robust_list(struct call *call)
{
    self->robust_list = call->arg[0];
    return 0;
}

long on_arch_prctl(struct call *call)
{
    if (call->arg[0] == ARCH_GET_FS)
        return POKE(call->arg[1], &self->fs_base) ? 0 : -EFAULT;
    if (call->arg[0] != ARCH_SET_FS)
        return -EINVAL;
    if (call->arg[1] >> 47)
        return -EPERM;
    fiber_set_fs(call->arg[1]);
    return 0;
}

long on_prctl(struct call *call)
{
    switch (call->arg[0]) {
    case PR_SET_NAME:
        return comm_set(self, call->arg[1], sizeof self->name);
    case PR_GET_NAME:
        return POKE(call->arg[1], &self->name) ? 0 : -EFAULT;
    case PR_SET_PDEATHSIG:
        if (call->arg[1] > SIGNAL_COUNT)
            return -EINVAL;
        self->process->parent_death_signal = (uint8_t)call->arg[1];
        return 0;
    case PR_GET_PDEATHSIG:
        return POKE(call->arg[1], &(int){ self->process->parent_death_signal }) ? 0 : -EFAULT;
    case PR_SET_CHILD_SUBREAPER:
        self->process->adopts_orphans = call->arg[1] != 0;
        return 0;
    case PR_GET_DUMPABLE:
    case PR_GET_KEEPCAPS:
    case PR_GET_NO_NEW_PRIVS:
    case PR_GET_SECUREBITS:
    case PR_GET_THP_DISABLE:
    case PR_GET_TIMERSLACK:
    case PR_CAPBSET_READ:
        return sys_forward(call);
    /* Nothing that a run can observe, and some would shut the supervisor out. */
    case PR_SET_DUMPABLE:
    case PR_SET_KEEPCAPS:
    case PR_SET_NO_NEW_PRIVS:
    case PR_SET_PTRACER:
    case PR_SET_THP_DISABLE:
    case PR_SET_TIMERSLACK:
        return 0;
    default:
        return -EINVAL;
    }
}

long on_sched_yield(struct call *call)
{
    (void)call;
    probe_yield();
    return 0;
}

long on_membarrier(struct call *call)
{
    if (call->arg[0] == MEMBARRIER_CMD_QUERY)
        return MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_PRIVATE_EXPEDITED |
               MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED;
    store_buffer_drain(NULL);
    return 0;
}
