/* The processes of a run, as the target sees them: their ids, groups, signal actions and ends. The
 * run is over when the first process is, or with --client, when client.h says. A crash in any
 * process is a failure, whatever its parent would make of it. */
#pragma once

#include "agent/signals.h"

/* See host.h. */
struct host {
    uint32_t baton, real_pid;
    struct fiber *next;
};

/* See signal_fd.h. */
struct signal_fd {
    int fd;
    uint64_t set;
};

struct process {
    struct link in_all;
    struct host *host;
    struct process *parent; /* NULL for an orphan, which needs no waiting for */
    uint32_t pid, group, session;
    uint32_t space;   /* tells its private memory from others' */
    uint32_t threads; /* 0 once it has ended */
    uint32_t status;  /* as wait() gives it */
    uint8_t first_thread_status, exit_signal, parent_death_signal;
    bool adopts_orphans, is_stopped;
    uint8_t change;                /* CLD_STOPPED or CLD_CONTINUED until it is waited for, else 0 */
    bool has_rivals_within;        /* threads or signal handlers */
    bool is_perturbed, is_foreign; /* as in struct rf_launch */
    bool is_tool;                  /* likewise, until it makes a thread */
    bool is_client;                /* or a descendant of it */
    bool is_told_to_stop;
    uint64_t cpu_ns, reaped_cpu_ns; /* its own, and that of the children that it has waited for */
    uint32_t signal_fd_count;
    struct signal_fd signal_fds[16];
    struct fiber *vfork_parent;
    struct signal_action actions[SIGNAL_COUNT + 1];
};

extern struct list process_all;

#define PROCESS_EACH(process_) LIST_EACH(process_, &process_all, struct process, in_all)

/* Makes the first process and its thread. */
struct fiber *process_begin_first(void);
struct process *process_first(void);
bool process_is_first(const struct process *process);
/* A copy of `model`, with no thread, host or pid yet. NULL if there are too many. */
struct process *process_new(const struct process *model);
void process_delete(struct process *process);
struct process *process_find(uint32_t pid);
uint32_t process_new_space(void);

/* The running thread's process ends: with this status, by this signal, or by a crash that ends the
 * run too unless it is expected. */
_Noreturn void process_exit(uint8_t status);
_Noreturn void process_die(int signal);
_Noreturn void process_crash(enum rf_end end, struct rf_ending ending, int signal);
/* Ends the other threads of the running thread's process. */
void process_end_other_threads(void);

long on_getpid(struct call *call);
long on_getppid(struct call *call);
long on_getpgid(struct call *call);
long on_setpgid(struct call *call);
long on_getsid(struct call *call);
long on_setsid(struct call *call);
