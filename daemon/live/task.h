/* One kernel thread of a live run, and what the kernel tells of it. */
#pragma once

#include "agent/live/abi.h"
#include "daemon/trace/tracee.h"
#include "schedules/site.h"
#include "schedules/thread_id.h"

enum task_phase {
    TASK_UNNAMED,  /* it stopped at its birth before its creator told of it */
    TASK_EXPECTED, /* the other way round */
    TASK_UNBORN,   /* stopped at its birth, until its turn */
    TASK_RUNNING,
    TASK_FROZEN, /* stopped for good, to be looked at */
};

/* From the least to the most sure to stay asleep. */
enum activity {
    ACTIVITY_BUSY,
    ACTIVITY_TIMED,   /* asleep, with a deadline */
    ACTIVITY_WAITING, /* for a descriptor or a signal, which may come from outside */
    ACTIVITY_STUCK,   /* on a futex or a child, with no deadline */
    ACTIVITY_GONE,
};

/* One instruction's access to memory. */
struct touch {
    site_id site;
    remote_addr address;
    uint32_t size, access;
};

struct task {
    struct tracee tracee;
    struct process *process;
    struct rf_live_thread *record;
    thread_id id;
    uint32_t children;
    enum task_phase phase;
    uint64_t born_ns;
    uint64_t ticket, ticket_sleep_ns, ticket_cpu_ns; /* its latest wait, and when that was seen */
    remote_addr retried_at; /* a trap that had been removed when we came to look */
    uint64_t retried_version;
    enum activity activity; /* these two as of task_look() */
    remote_addr futex;
    bool steps_calls; /* task_resume() has it stop on its way into and out of system calls */
    uint32_t timed_restarts;
    /* For witness.c: what the others did during its latest hold. */
    VEC(struct rf_live_sighting) overtakers;
    uint64_t overtaken_ticket;
    uint32_t touches_since;
    struct touch last_touch;
};

void task_free(struct task *task);

enum activity task_look(struct task *task);
/* What a thread with these registers would be doing, were it asleep in its system call. */
enum activity task_activity_in_call(const struct user_regs_struct *regs);
/* Whether the kernel will make the stopped thread's system call again, or go on with it. */
bool task_will_restart(const struct user_regs_struct *regs);
/* Has a call that would fail with EINTR start again instead, unless a handler runs first. Returns
 * whether `regs` changed. `is_our_doing`: no signal is the cause. */
bool task_undo_interruption(struct task *task, struct user_regs_struct *regs, bool is_our_doing);
/* Reads the start of /proc/TID/`name` as text. */
bool task_read_proc(const struct task *task, const char *name, char *text, size_t size);
/* Whether this signal, if delivered now, would end the process. */
bool task_dies_of(const struct task *task, int signal);
/* `signal` may be 0. If the task has vanished, the next wait says so. */
void task_resume(const struct task *task, int signal);
/* Has the stopped task execute the code at `regs->rip` up to an int3, and puts its registers back.
 * Returns %rax, or -ESRCH if it died, which the next wait says too. */
long task_call(const struct task *task, const struct user_regs_struct *regs);
