/* Where a thread's copy of a thread-local variable is. */
#pragma once

#include "daemon/debug/view.h"

/* The start of the thread's block for `module`. 0 if it has none yet, or libc does not say. */
remote_addr tls_block(const struct view_process *process, const struct view_module *module,
                      uint64_t fs_base);
