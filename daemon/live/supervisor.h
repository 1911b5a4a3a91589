/* Follows the threads and processes of a program under ptrace, maps the live agent into each, and
 * tells its observers what happens. It waits for any child of the calling thread, so that thread
 * must have no others. */
#pragma once

#include <sys/resource.h>

#include "daemon/live/process.h"
#include "daemon/trace/launch.h"

/* The task is stopped, unless it says otherwise here. It goes on once all observers have heard. */
enum notice_kind {
    /* A new program, with the agent mapped. Nothing of it has run, and no module is known yet. */
    NOTICE_EXEC,
    /* `code->space.modules` may have grown: after an exec, and whenever the loader has mapped
     * libraries, before they run. Changes to the code pages are written out afterwards. */
    NOTICE_MODULES,
    NOTICE_CLONE, /* `task` has made `child`, a thread or a process, which has not run yet */
    NOTICE_BIRTH, /* before its first instruction; the first thread has NOTICE_EXEC instead */
    NOTICE_CALL,  /* at a system call that the seccomp filter stops */
    /* SIGILL at `regs->rip`. Unless an observer takes it, a patch's trap goes on in its copy, a
     * tripwire is cleared, and any other is the program's own. */
    NOTICE_TRAP,
    /* About to be delivered, unless an observer takes it. `regs` may be in relocated code. */
    NOTICE_SIGNAL,
    NOTICE_INTERRUPTED, /* by PTRACE_INTERRUPT, or on its way out of a job control stop */
    NOTICE_CALL_STEP,   /* going into or out of a system call, if the task `steps_calls` */
    NOTICE_JOB_STOP,    /* it stays stopped until SIGCONT */
    NOTICE_THREAD_END,  /* it has gone; `task` and its record are freed next */
    NOTICE_PROCESS_END, /* after its threads: `process`, `status` and `usage`, but no task */
    NOTICE_TICK, /* from whoever calls supervisor_serve(); no task, and threads are running */
};

struct notice {
    enum notice_kind kind;
    struct supervisor *supervisor;
    struct task *task, *child;
    struct process *process;
    struct user_regs_struct *regs; /* of a trap, signal, interruption or step; written back if it is
                                      taken and not held */
    const siginfo_t *info;
    const struct rusage *usage; /* with the children that it has waited for */
    int status;                 /* as from wait(2) */
    bool is_taken; /* set by an observer: the trap or signal is not the program's business */
    bool is_held;  /* set by an observer: the task stays stopped until it calls task_resume() */
};

struct observer {
    /* False ends the run with an error. Once a notice is taken, later observers do not hear it. */
    bool (*notify)(void *context, struct notice *notice, struct error *err);
    void *context;
};

/* Zero it, then set the first three and open the commons. */
struct supervisor {
    const char *name; /* of the program, for messages */
    struct catalog *catalog;
    VEC(struct observer) observers;
    struct commons commons;
    VEC(struct task *) tasks; /* in order of birth; `process` is NULL until its creator tells */
    VEC(struct process *) processes;
    struct map members;    /* every thread id so far */
    uint32_t threads;      /* how many there have been */
    uint64_t next_tick_ns; /* by os_now_ns(); an observer may bring it forward */
};

/* Starts a process whose first thread is called `id`. `*pid` is set before
 * any observer is called. */
MUST_USE bool supervisor_launch(struct supervisor *supervisor, const struct spawn *spawn,
                                struct launch_terms terms, thread_id id, pid_t *pid,
                                struct error *err);
/* Deals with one stop or end. `wait_flags` is 0 or WNOHANG. `was_idle` says that none came. */
MUST_USE bool supervisor_serve(struct supervisor *supervisor, int wait_flags, bool *was_idle,
                               struct error *err);
MUST_USE bool supervisor_notify(struct supervisor *supervisor, struct notice *notice,
                                struct error *err);
bool supervisor_has_news(void);
/* Stops every thread for good, having noted what each was doing. */
void supervisor_freeze(struct supervisor *supervisor);
/* Ends and reaps all that is left, without telling the observers. */
void supervisor_end(struct supervisor *supervisor);
void supervisor_free(struct supervisor *supervisor);
