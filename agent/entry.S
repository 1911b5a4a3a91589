/* The ways into and out of the agent, and the few things that C cannot say. */
#include <asm/unistd.h>

#include "agent/layout.h"
#include "agent/registers.inc"

#define SLOT(name) shared + RF_SLOT_##name(%rip)
#define START_STACK_SIZE 0x10000

.macro function name
    .globl \name
    .hidden \name
    .balign 16
\name:
.endm

    .section .entries, "a"
    .quad 1 /* RF_ABI_VERSION */
    .quad entry_start, entry_enter, entry_lookup, entry_jump
    .quad gate_end, request_end, sys_copy, copy_failed, pause_end

    .section .bss.kept, "aw", @nobits
    .balign 16
saved_rsp:  .skip 8
saved_rax:  .skip 8
saved_flags: .skip 8
going_to:   .skip 8
    .skip START_STACK_SIZE
start_stack:

    .text
/* In: a process fresh from exec, with only the agent's code mapped. Never returns. */
function entry_start
    lea saved_rsp(%rip), %rdi
    and $-0x100000, %rdi /* RF_KEPT */
    lea rewound_end(%rip), %rsi
    sub %rdi, %rsi
    mov $3, %edx        /* PROT_READ | PROT_WRITE */
    mov $0x104022, %r10d /* MAP_FIXED_NOREPLACE | MAP_NORESERVE | MAP_ANONYMOUS | MAP_PRIVATE */
    mov $-1, %r8
    xor %r9d, %r9d
    mov $__NR_mmap, %eax
    call gate
    lea start_stack(%rip), %rsp
    call start_agent

/* In: all the target's registers; the site and resume slots. Saves the registers in the running
 * fiber, whose agent stack lies just below them, and goes where dispatch_entry() says. */
function entry_enter
    mov %rsp, saved_rsp(%rip)
    mov self(%rip), %rsp
    each_register save
    mov saved_rsp(%rip), %rax
    mov %rax, 32(%rsp)
    pushfq
    pop %rax
    mov %rax, 136(%rsp)
    cld
    call dispatch_entry
    mov %rax, %rdi
    /* falls through */

/* In: %rdi, where to go. Loads the running fiber's registers. */
    .globl entry_leave
    .hidden entry_leave
entry_leave:
    mov %rdi, going_to(%rip)
    mov self(%rip), %rsp
    /* popfq is several times slower than setting DF, OF and the low byte by hand. */
    mov 136(%rsp), %eax
    test $0x400, %eax
    jz 1f
    std
1:  rol $8, %ax
    and $8, %al
    add $0x78, %al /* overflows exactly when OF, now bit 3, was set */
    sahf
    each_register load
    mov 32(%rsp), %rsp
    jmp *going_to(%rip)

/* In: %rcx, an address; the target's %rcx in its slot. Everything else is preserved. */
function entry_jump
    mov %rcx, going_to(%rip)
    mov SLOT(RCX), %rcx
    jmp *going_to(%rip)

/* In: as entry_jump. Goes to the address's relocated block, or into the agent if it has none. */
function entry_lookup
    mov %rax, saved_rax(%rip)
    lahf
    seto %al
    mov %eax, saved_flags(%rip)
    mov %rcx, SLOT(TARGET)
    imul $0x61c88647, %rcx, %rax /* rf_lookup_start() */
    shr $20, %rax
1:  and SLOT(LOOKUP_MASK), %rax
    lea shared + RF_SHARED_LOOKUP(%rip), %rcx
    add %rax, %rcx
    cmpq $0, (%rcx)
    je 3f
    mov (%rcx), %rax
    cmp SLOT(TARGET), %rax
    jne 2f
    mov 8(%rcx), %rax
4:  mov %rax, going_to(%rip)
    mov saved_flags(%rip), %eax
    add $0x7f, %al
    sahf
    mov saved_rax(%rip), %rax
    mov SLOT(RCX), %rcx
    jmp *going_to(%rip)
2:  lea shared + RF_SHARED_LOOKUP - 16(%rip), %rax
    sub %rax, %rcx
    mov %rcx, %rax
    jmp 1b
3:  movl $RF_ENTER_MISS, SLOT(SITE)
    lea entry_enter(%rip), %rax
    jmp 4b

/* Where a hooked function goes once the agent has done its work. */
function entry_return
    ret

/* In: all the target's registers. The daemon sends the thread on from here. */
function entry_pause
    int3
pause_end:
    ud2

/* void entry_switch(void **save, void *load): changes agent stacks. */
function entry_switch
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .endr
    ret

/* long sys_raw(a, b, c, d, e, f, number) */
function sys_raw
    mov 8(%rsp), %rax
    mov %rcx, %r10
gate:
    syscall
gate_end:
    ret

/* void sys_stop(void): stops for the daemon. */
function sys_stop
    int3
request_end:
    ret

/* bool sys_copy(to, from, len): false if either is not mapped. The daemon moves a fault here to
 * copy_failed. */
function sys_copy
    cmp $128, %rdx
    jae 3f
1:  cmp $8, %rdx
    jb 2f
    mov (%rsi), %rax
    mov %rax, (%rdi)
    add $8, %rsi
    add $8, %rdi
    sub $8, %rdx
    jmp 1b
2:  cmp $4, %edx
    jb 5f
    mov (%rsi), %eax
    mov %eax, (%rdi)
    add $4, %rsi
    add $4, %rdi
    sub $4, %edx
5:  test %edx, %edx
    jz 4f
3:  mov %rdx, %rcx
    rep movsb
4:  mov $1, %eax
    ret
copy_failed:
    xor %eax, %eax
    ret

    .section .note.GNU-stack, "", @progbits
