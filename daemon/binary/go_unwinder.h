/* Walks Go frames by Go's own table, which needs no DWARF and can follow the runtime from a
 * thread's system stack back to the goroutine that it works for. */
#pragma once

#include "daemon/binary/unwinder.h"

/* False, with `trace` untouched, if the thread is not in Go code. */
bool go_unwinder_walk(const module_list *modules, const struct dwarf_registers *registers,
                      const struct memory_reader *memory, struct backtrace *trace);

/* Appends the registers of each goroutine of this module's that is not on a thread. */
void go_unwinder_list_parked(const struct module *module, const struct memory_reader *memory,
                             dwarf_registers_list *parked);
