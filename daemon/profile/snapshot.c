#include "daemon/profile/snapshot.h"

#include <sys/uio.h>

#include "daemon/live/process.h"

struct rf_sample *snapshot_new(void)
{
    return must_alloc(1, sizeof(struct rf_sample) + RF_SAMPLE_STACK_BYTES);
}

void snapshot_take(struct rf_sample *sample, const struct task *task,
                   const struct user_regs_struct *regs, uint32_t stack_bytes)
{
    *sample = (struct rf_sample){
        .time_ns = os_now_ns(),
        .pid = (uint32_t)task->process->tracee.pid,
        .tid = (uint32_t)task->tracee.pid,
        .kind = (long)regs->orig_rax >= 0 ? RF_SAMPLE_IN_KERNEL : RF_SAMPLE_RUNNING,
        .registers = { regs->rax, regs->rdx, regs->rcx, regs->rbx, regs->rsi, regs->rdi, regs->rbp,
                       regs->rsp, regs->r8, regs->r9, regs->r10, regs->r11, regs->r12, regs->r13,
                       regs->r14, regs->r15, regs->rip },
    };
    /* The kernel stops short where the stack ends. */
    struct iovec to = { sample->stack, MIN(stack_bytes, RF_SAMPLE_STACK_BYTES) };
    struct iovec from = { (void *)regs->rsp, to.iov_len };
    ssize_t copied = stack_bytes ? process_vm_readv(task->tracee.pid, &to, 1, &from, 1, 0) : 0;
    sample->stack_bytes = (uint32_t)MAX(copied, 0);
}
