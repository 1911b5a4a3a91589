/* Walks a stack with libdwfl, from the caller's registers and memory. It gives addresses only. */
#pragma once

#include "daemon/binary/debuginfo.h"
#include "daemon/binary/module.h"

enum { UNWINDER_DEPTH_MAX = 64 };

struct backtrace {
    struct backtrace_entry {
        remote_addr pc;
        /* Then the call is just before `pc`, which itself may be in the next line or function. */
        bool is_return_address;
    } entries[UNWINDER_DEPTH_MAX];
    size_t len;
};

struct unwinder;

/* `modules` is borrowed, and must not change while the unwinder lives. */
struct unwinder *unwinder_new(const module_list *modules);
void unwinder_free(struct unwinder *unwinder);
/* Gives at least one entry. */
void unwinder_walk(struct unwinder *unwinder, const struct dwarf_registers *registers,
                   const struct memory_reader *memory, struct backtrace *trace);
