/* Starting a program under ptrace and the seccomp filter. */
#pragma once

#include <linux/filter.h>

#include "daemon/trace/spawn.h"
#include "daemon/trace/tracee.h"

/* Leaves it stopped just after exec, with `shared_fd` open as RF_SHARED_FD. */
MUST_USE bool launch(struct tracee *tracee, const struct spawn *spawn, int shared_fd,
                     struct error *err);

struct launch_terms {
    const struct sock_fprog *filter; /* or NULL */
    const sigset_t *native_mask;     /* for spawn_prepare_native(), or NULL */
    bool leaves_terminal;            /* though it is native */
};

/* The same, on other terms than the serial engine's. */
MUST_USE bool launch_on_terms(struct tracee *tracee, const struct spawn *spawn, int shared_fd,
                              struct launch_terms terms, struct error *err);
