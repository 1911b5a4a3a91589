/* One native run of a program under the live supervisor, for measuring it. The program has the
 * caller's environment, files, network, terminal and signals; nothing stops it at system calls, and
 * nothing judges it or times it out. */
#pragma once

#include <stdatomic.h>

#include "daemon/live/supervisor.h"
#include "schedules/target.h"

#define RUNNER_MAX_OBSERVERS 4

struct runner_order {
    const struct target *target; /* its path, argv, directory, env and stdin_path */
    struct catalog *catalog;     /* may serve many runs */
    struct observer observers[RUNNER_MAX_OBSERVERS]; /* in order; unused ones are zero */
    uint64_t tick_ns;                                /* between NOTICE_TICKs; 0 for none */
    /* For repeated runs: it reads only `stdin_path`, its output is dropped, it is away from the
     * terminal and from signals to racefuzz, and children are killed when it ends. Otherwise the
     * run lasts until the last child has ended, and signals that ask racefuzz to stop are passed
     * on. Any other thread of racefuzz must have all signals blocked. */
    bool is_quiet;
    /* its standard output goes to our standard error, as ours has a document */
    bool diverts_output;
    /* Once it is set: SIGTERM, and a second later SIGKILL. May be NULL. */
    const atomic_bool *cancel;
};

struct runner_outcome {
    int status; /* of the first process, as from wait(2) */
    bool was_cancelled;
    /* From the exec to the end of the first process, without the time that observers spent on its
     * NOTICE_EXEC and NOTICE_MODULES while it had only one thread. */
    uint64_t wall_ns;
    uint64_t user_ns, system_ns; /* with the children that it waited for */
    uint32_t threads;
    char last_words[256]; /* if quiet: the last line of its standard error */
};

/* No process is left afterwards. The calling thread must have no other children. */
MUST_USE bool runner_run(const struct runner_order *order, struct runner_outcome *outcome,
                         struct error *err);
/* As a shell would give it: the exit code, or 128 and the signal. */
int runner_exit_code(const struct runner_outcome *outcome);
/* False, saying how it ended and with its last words, unless it exited with 0 or with one of the
 * target's `ok_exit`. */
MUST_USE bool runner_check_success(const struct runner_order *order,
                                   const struct runner_outcome *outcome, struct error *err);
