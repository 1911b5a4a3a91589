/* What every child of racefuzz does between fork and exec, traced or not. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "daemon/trace/overlay.h"

struct spawn {
    const char *path;
    char *const *argv, *const *envp;
    const char *directory;
    int fds[3];                    /* standard input, output and error */
    const struct overlay *overlay; /* or NULL, for the real files */
};

/* In the child: its own process group, no terminal, default signals, the overlay, the directory,
 * and no descriptors but the three and `keep` (or -1). Async-signal-safe. False with errno set. */
bool spawn_prepare(const struct spawn *spawn, int keep);
/* Instead: only the streams, the directory and the signal mask. It keeps the caller's terminal,
 * ignored signals, limits and inherited descriptors. */
bool spawn_prepare_native(const struct spawn *spawn, const sigset_t *mask);
/* Besides that, for a child that must neither use the terminal nor get its signals. */
void spawn_leave_terminal(void);
/* Opens what the target reads: the file, or with NULL nothing. */
MUST_USE int spawn_open_input(const char *path, struct error *err);
