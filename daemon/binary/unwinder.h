/* Walks a stack with libdwfl, from the caller's registers and memory. It gives addresses only. */
#pragma once

#include "daemon/binary/debuginfo.h"
#include "daemon/binary/module.h"

struct unwinder;

/* `modules` is borrowed, and must not change while the unwinder lives. */
struct unwinder *unwinder_new(const module_list *modules);
void unwinder_free(struct unwinder *unwinder);
/* Gives at least one entry. */
void unwinder_walk(struct unwinder *unwinder, const struct dwarf_registers *registers,
                   const struct memory_reader *memory, struct backtrace *trace);
/* The same, but many times faster for stacks that it has seen the like of. */
void unwinder_walk_often(struct unwinder *unwinder, const struct dwarf_registers *registers,
                         const struct memory_reader *memory, struct backtrace *trace);
