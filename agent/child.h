/* fork, vfork, exec and wait. A vfork is a fork whose parent waits, and is given back the top of
 * the stack, which is where posix_spawn() looks for the child's error. */
#pragma once

#include "agent/process.h"

long child_clone(const struct call *call);
/* The running thread's process is ending: tells its parent, and leaves its children orphans. */
void child_note_end(void);

/* Stops or continues `process` if that is what `signal` does, and tells its parent. */
void child_control(struct process *process, int signal);

/* Says which thread the next program to start is for. */
void child_expect_exec(struct fiber *fiber);
/* In that program. Returns the thread. */
struct fiber *child_finish_exec(void);

long on_fork(struct call *call);
long on_execve(struct call *call);
long on_wait4(struct call *call);
long on_waitid(struct call *call);
