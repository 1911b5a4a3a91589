/* Starting a program under ptrace and the seccomp filter. */
#pragma once

#include <linux/filter.h>

#include "daemon/trace/spawn.h"
#include "daemon/trace/tracee.h"

/* Leaves it stopped just after exec, with `shared_fd` open as RF_SHARED_FD. */
MUST_USE bool launch(struct tracee *tracee, const struct spawn *spawn, int shared_fd,
                     struct error *err);
/* The same, under another filter than the serial engine's. */
MUST_USE bool launch_filtered(struct tracee *tracee, const struct spawn *spawn, int shared_fd,
                              const struct sock_fprog *filter, struct error *err);
