/* The BPF sampler as an observer of a supervised run. Its samples come late, so this keeps each
 * process's code until the last that was taken in it has been handed over. */
#pragma once

#include "daemon/live/supervisor.h"
#include "daemon/profile/kernel_sampler.h"

struct watched_process {
    pid_t pid;
    struct live_code *code;
};

/* Set the first four, and zero the rest. */
struct kernel_watch {
    struct kernel_sampler *sampler;
    uint32_t rate_hz;
    /* `code` is NULL for a process that the supervisor has not met yet. */
    void (*on_sample)(void *context, struct live_code *code, const struct rf_sample *sample);
    void *context;
    VEC(struct watched_process) processes;
};

/* It needs a NOTICE_TICK every 10 ms or so. */
struct observer kernel_watch_observer(struct kernel_watch *watch);
/* Hands over the last samples, as the start of another run would. */
void kernel_watch_end(struct kernel_watch *watch);
