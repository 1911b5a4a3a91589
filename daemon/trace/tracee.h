/* One traced process with one kernel thread. Only the thread that attached to it may use it. The
 * kernel kills it if that thread dies, so nothing outlives racefuzz. */
#pragma once

#include <signal.h>
#include <sys/user.h>

#include "daemon/os.h"
#include "schedules/base/error.h"

struct tracee {
    pid_t pid;     /* 0 if there is none */
    int memory_fd; /* 0 until it is needed */
};

enum stop_kind {
    STOP_NONE, /* the wait was interrupted */
    STOP_SIGNAL,
    STOP_SYSCALL, /* about to make one that seccomp did not let through */
    STOP_EXEC,
    STOP_FORK,
    STOP_PAUSED, /* newly attached, or job control */
    STOP_EXITED,
    STOP_KILLED,
};

struct stop {
    enum stop_kind kind;
    int number; /* the signal, the exit status, or the child's pid */
};

MUST_USE bool tracee_seize(struct tracee *tracee, pid_t pid, struct error *err);
MUST_USE bool tracee_wait(struct tracee *tracee, struct stop *stop, struct error *err);
/* The same, through interruptions. Its end is an error. */
MUST_USE bool tracee_await(struct tracee *tracee, struct stop *stop, struct error *err);
/* Waits until one of this thread's children has something for tracee_wait(). 0 if interrupted. */
pid_t tracee_next_to_report(void);
/* Any signal that it stopped for is dropped. If it has vanished, the next wait says so. */
void tracee_resume(const struct tracee *tracee);
/* The same, for one instruction. */
void tracee_step(const struct tracee *tracee);
/* Has it stop as STOP_PAUSED, unless it stops for something else first. */
void tracee_interrupt(const struct tracee *tracee);
/* Interrupts one that is asleep, and waits for it to stop. */
MUST_USE bool tracee_halt(struct tracee *tracee, struct error *err);
/* Ends and reaps it, if there is one. */
void tracee_kill(struct tracee *tracee);

MUST_USE bool tracee_get_registers(const struct tracee *tracee, struct user_regs_struct *regs,
                                   struct error *err);
MUST_USE bool tracee_set_registers(const struct tracee *tracee, const struct user_regs_struct *regs,
                                   struct error *err);
MUST_USE bool tracee_get_signal(const struct tracee *tracee, siginfo_t *info, struct error *err);
/* Room for any XSAVE area. `size` is the kernel's, which it wants back. */
#define TRACEE_VECTORS_SIZE 16384
MUST_USE bool tracee_get_vectors(const struct tracee *tracee, uint8_t *area, size_t *size,
                                 struct error *err);
MUST_USE bool tracee_set_vectors(const struct tracee *tracee, const uint8_t *area, size_t size,
                                 struct error *err);
/* By enum rf_register. */
unsigned long long *tracee_register(struct user_regs_struct *regs, unsigned number);

/* Copies exactly `len` bytes or fails. */
bool tracee_read(const struct tracee *tracee, remote_addr from, void *to, size_t len);
/* Writes whatever the pages' protection. */
MUST_USE bool tracee_write(struct tracee *tracee, remote_addr to, const void *from, size_t len,
                           struct error *err);
/* Opens /proc/PID/`name`. */
MUST_USE int tracee_open(const struct tracee *tracee, const char *name, int flags,
                         struct error *err);
/* What the link /proc/PID/`name` points at, or NULL. A file that only the tracee's overlay has is
 * named by way of /proc/PID/root. The caller frees it. */
char *tracee_read_link(const struct tracee *tracee, const char *name);
