/* The way into the live agent. It runs on the thread's own stack, below the red zone, so a signal
 * handler may enter it again at any point. */
#include "agent/registers.inc"

#define REGS_SIZE 144 /* struct rf_regs, whose last member is the flags */

    .section .entries, "a"
    .quad entry_probe, entry_call, entry_start_timer

    .text
/* In: on the stack the return address, the site's index, then the red zone. Preserves everything. */
    .globl entry_probe
entry_probe:
    pushfq
    lea 8 - REGS_SIZE(%rsp), %rsp
    each_register save
    lea REGS_SIZE + 16 + 128(%rsp), %rax
    mov %rax, 32(%rsp)
    mov %rsp, %rdi
    mov REGS_SIZE + 8(%rsp), %esi
    mov %rsp, %rbx
    and $-16, %rsp
    cld
    call delay_probe
    mov %rbx, %rsp
    each_register load
    lea REGS_SIZE - 8(%rsp), %rsp
    popfq
    ret

/* In: a system call's registers. Stops for the daemon with its result. */
entry_call:
    syscall
    int3

/* In: the arguments of timer_start(), and an aligned stack. Stops for the daemon with its result. */
entry_start_timer:
    call timer_start
    int3

    .section .note.GNU-stack, "", @progbits
