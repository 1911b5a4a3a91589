/* Starting a program under ptrace and the seccomp filter. */
#pragma once

#include "daemon/trace/spawn.h"
#include "daemon/trace/tracee.h"

/* Leaves it stopped just after exec, with `shared_fd` open as RF_SHARED_FD. */
MUST_USE bool launch(struct tracee *tracee, const struct spawn *spawn, int shared_fd,
                     struct error *err);
