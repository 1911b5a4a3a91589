/* One look at one thread, as the BPF program and the live agent's timer both record it. The daemon
 * unwinds the copy of the stack later, so the program needs no frame pointers. */
#pragma once

#include <stdint.h>

/* The most that a sampler copies of a stack. */
#define RF_SAMPLE_STACK_BYTES 65536

/* Registers are numbered as in DWARF: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, rip. */
enum { RF_SAMPLE_RBP = 6, RF_SAMPLE_RSP = 7, RF_SAMPLE_RIP = 16, RF_SAMPLE_REGISTERS };

enum rf_sample_kind {
    RF_SAMPLE_RUNNING,   /* in its own code */
    RF_SAMPLE_IN_KERNEL, /* running, in a system call or a fault */
    RF_SAMPLE_BLOCKED,   /* it had slept for `weight_ns` at `time_ns` */
    RF_SAMPLE_PREEMPTED, /* the same, but it waited for a processor; no registers or stack */
    RF_SAMPLE_STOPPED,   /* the same, but it waited for the supervisor */
};

struct rf_sample {
    uint64_t time_ns;   /* CLOCK_MONOTONIC */
    uint64_t weight_ns; /* the time that it stands for */
    uint32_t pid, tid;  /* as the daemon knows them */
    uint32_t kind;
    uint32_t stack_bytes;
    uint64_t registers[RF_SAMPLE_REGISTERS]; /* of user mode */
    uint8_t stack[];                         /* from %rsp upwards */
};
