/* Samples from the BPF program: where a process's threads run, and where and how long they sleep.
 * It sees that process and its descendants only, and neither stops them nor sends them signals. */
#pragma once

#include <sys/types.h>

#include "agent/sample.h"
#include "schedules/base/error.h"

struct kernel_sampler;

/* The sample is valid during the call. A sleep is told when its thread next leaves a processor. */
struct sample_sink {
    void (*take)(void *context, const struct rf_sample *sample);
    void *context;
};

/* Loads the program, which takes some tens of milliseconds, and makes sure that it may be used. */
MUST_USE struct kernel_sampler *kernel_sampler_load(struct error *err);
void kernel_sampler_free(struct kernel_sampler *sampler);

/* Follows a thread, and all threads and processes that it makes from now on, until detached. */
MUST_USE bool kernel_sampler_attach(struct kernel_sampler *sampler, pid_t thread, uint32_t rate_hz,
                                    struct sample_sink sink, struct error *err);
/* A thread's first tick comes after a whole period, so one that lives for less would never be seen.
 * This gives a new one a sample at a random time before that. */
void kernel_sampler_begin_thread(struct kernel_sampler *sampler, pid_t thread);
/* Hands over what has been recorded. Call it every 10 ms or so, or records are lost. */
void kernel_sampler_drain(struct kernel_sampler *sampler);
/* The thread has ended, and so has the sleep that it was last seen to begin. */
void kernel_sampler_end_thread(struct kernel_sampler *sampler, pid_t thread);
/* The same for all threads. */
void kernel_sampler_detach(struct kernel_sampler *sampler);

struct kernel_sampler_counts {
    uint64_t ticks, switches, lost;
};

/* Since it was last attached. */
struct kernel_sampler_counts kernel_sampler_counts(const struct kernel_sampler *sampler);
