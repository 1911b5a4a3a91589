/* Samples without privilege. Each thread has a timer on its own processor time, whose signal stops
 * it for the supervisor and is then dropped. The kernel looks at such timers on its tick, and
 * raises the signal on the way back to user mode. So no system call is ever interrupted, time spent
 * blocked is not seen, and the rate is at most the kernel's tick rate. */
#pragma once

#include "agent/sample.h"
#include "daemon/live/supervisor.h"

struct timer_sampler;

struct timer_sampler_terms {
    uint64_t rate_hz;
    uint32_t stack_bytes; /* the most to copy; 0 for none, and at most RF_SAMPLE_STACK_BYTES */
    /* The thread is running again by then. `sample` is lent, and may be in relocated code. */
    void (*on_sample)(void *context, const struct task *task, const struct rf_sample *sample);
    void *context;
};

/* It can serve one run after another. */
struct timer_sampler *timer_sampler_new(struct timer_sampler_terms terms);
void timer_sampler_free(struct timer_sampler *sampler);
struct observer timer_sampler_observer(struct timer_sampler *sampler);

/* The rate that the kernel allows, if that is less than was asked for. */
uint64_t timer_sampler_rate_hz(const struct timer_sampler *sampler);
/* How many threads could not be given a timer, and so have no samples. */
uint64_t timer_sampler_missed_threads(const struct timer_sampler *sampler);
