/* A host is the real process that carries one of the target's. The hosts of a run share one
 * scheduler and pass a baton, so that only one is ever awake. The first is the *runner*, which
 * outlives its process to rewind; the others sleep when they are done, until the daemon ends them.
 */
#pragma once

#include "agent/process.h"

extern struct host *host_own;

static inline bool host_is(const struct host *host)
{
    return host == host_own;
}

static inline bool host_has(const struct fiber *fiber)
{
    return host_is(fiber->process->host);
}

bool host_is_runner(void);
bool host_has_made_others(void);

/* Call in the first process, and again in each fork of the template. */
struct host *host_become_runner(void);
/* For the runner: runs `fiber` and whatever follows, in any host, until a fiber leaves. */
void host_run(struct fiber *fiber);
/* For the others, once `host_own` is set: the same for ever, starting with `fiber` unless NULL. */
_Noreturn void host_serve(struct fiber *fiber);

/* Prepares a host for `process`, which is to be started some other way. */
struct host *host_assign(struct process *process);
/* Gives `process` a copy of this real process. Returns 0 or a negative errno. */
long host_fork(struct process *process);
/* This host's process has ended. */
void host_retire(void);
