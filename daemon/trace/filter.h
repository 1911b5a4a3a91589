/* The seccomp backstop. A system call goes ahead only from the agent's own gate, or if its row says
 * SC_PASS. Any other stops for the supervisor, which patches its site so that it never stops again.
 */
#pragma once

#include <linux/filter.h>

#include "schedules/base/error.h"

/* Made once, and never freed. */
MUST_USE const struct sock_fprog *filter_get(struct error *err);
/* The caller frees it. */
char *filter_syscall_name(int number);
