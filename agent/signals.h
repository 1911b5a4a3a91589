/* Signals are the agent's own business: the kernel knows none of the target's handlers or masks.
 * A signal is sent by putting it in a queue, and delivered when its thread next leaves the agent
 * from a system call, a hold or a yield. Faults come by way of the daemon. */
#pragma once

#include "agent/fiber.h"

#define SIGNAL_COUNT 64

/* The used part of siginfo_t. */
struct signal_info {
    int32_t number, error, code, padding;
    union {
        uint64_t address;
        struct {
            uint32_t pid, uid;
        };
        struct {
            uint32_t timer, overrun;
        };
    };
    uint64_t value;
    uint64_t rest[2];
};

struct whole_signal_info {
    struct signal_info info;
    uint8_t rest[128 - sizeof(struct signal_info)];
};

/* As rt_sigaction takes it. */
struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

static inline uint64_t signal_bit(int number)
{
    return (uint64_t)1 << (number - 1);
}

enum { SIGNAL_QUEUED = 1 };

/* To a thread, or with NULL to the process. Returns SIGNAL_QUEUED; 0 if it is ignored, or such a
 * one is pending already; or a negative errno. */
long signals_send(struct process *process, struct fiber *to, struct signal_info info);
struct signal_info signals_from_self(uint64_t number, int code);
/* Logs a use of the process's action for this signal. */
void signals_log(const struct process *process, int number, enum rf_access access);
void signals_send_to_self(int number);
void signals_raise_fault(const struct rf_fault *fault);

bool signals_are_due(void);
/* Whether a call that the due signal interrupted should be made again. */
bool signals_restart_calls(void);
/* Enters the handlers of the due signals, or ends the run. True if the registers changed. */
bool signals_deliver(void);

void signals_set_mask(uint64_t mask);
/* For ppoll and the like: the mask at `address`, if not null, holds until the call has returned. */
long signals_mask_for_call(uint64_t address);
void signals_forget_thread(void);
/* The running thread's process ends, or with `keeps_pending`, execs. */
void signals_forget_process(bool keeps_pending);
/* Whether one of `set` is pending for the running thread. With `info`, it is taken. */
bool signals_take(uint64_t set, struct signal_info *info);

long on_rt_sigaction(struct call *call);
long on_rt_sigprocmask(struct call *call);
long on_rt_sigpending(struct call *call);
long on_rt_sigsuspend(struct call *call);
long on_rt_sigtimedwait(struct call *call);
long on_pause(struct call *call);
