/* Assembler macros that move the general registers to and from a struct rf_regs at %rsp. */

/* Applies `op register, offset in struct rf_regs` to all but %rsp. */
.macro each_register op
    .set offset, 0
    .irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .if offset != 32
    \op %\register, offset
    .endif
    .set offset, offset + 8
    .endr
.endm
.macro save register, offset
    mov \register, \offset(%rsp)
.endm
.macro load register, offset
    mov \offset(%rsp), \register
.endm
