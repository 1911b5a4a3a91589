/* Names for the addresses of one process: call stacks, source lines and variables, from DWARF 4 or
 * 5 in the files themselves or in separate debug files on this machine. Nothing is read before it
 * is needed, and nothing comes from the network. Not for sharing between threads. */
#pragma once

#include <stddef.h>

#include "daemon/binary/image.h"
#include "daemon/os.h"
#include "schedules/finding.h"

struct debuginfo;

/* Numbered as in DWARF: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, rip. */
struct dwarf_registers {
    uint64_t value[17];
};

typedef VEC(struct dwarf_registers) dwarf_registers_list;

struct memory_reader {
    void *context;
    bool (*read)(void *context, remote_addr from, void *to, size_t len);
};

struct backtrace_entry {
    remote_addr pc;
    /* Then the call is just before `pc`, which itself may be in the next line or function. */
    bool is_return_address;
};

struct backtrace {
    struct backtrace_entry *entries; /* the caller's room for `most`, which is at least 1 */
    size_t len, most;
};

struct debuginfo *debuginfo_new(void);
void debuginfo_free(struct debuginfo *info);
/* `image` is borrowed, and loaded at its own addresses plus `bias`. Adding the same one again at
 * the same place does nothing; modules may be added between lookups. */
void debuginfo_add_module(struct debuginfo *info, struct image *image, uint64_t bias);

/* Appends the frames of a thread that is about to execute the instruction at its rip, inlined ones
 * included and names demangled. Always gives at least one frame, and stops quietly where it cannot
 * go on. */
void debuginfo_unwind(struct debuginfo *info, const struct dwarf_registers *registers,
                      const struct memory_reader *memory, call_stack *stack);
/* The addresses alone, for a caller that unwinds thousands of stacks a second. */
void debuginfo_backtrace(struct debuginfo *info, const struct dwarf_registers *registers,
                         const struct memory_reader *memory, struct backtrace *trace);
/* Appends the registers of the goroutines that are not on a thread, if the code at `address` is a
 * Go program's. */
void debuginfo_parked_goroutines(struct debuginfo *info, remote_addr address,
                                 const struct memory_reader *memory, dwarf_registers_list *parked);
/* The global or static variable at `address`, as closely as is known: "table[3].lock", "head",
 * "pool+24". NULL if there is none. The caller frees it. */
char *debuginfo_variable(struct debuginfo *info, remote_addr address, size_t size);
