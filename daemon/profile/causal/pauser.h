/* Virtual speed-ups. At each round it stops the threads that are running and samples them. Those in
 * the chosen line go on at once, and the others stay stopped for the time that the speed-up would
 * have saved. That time is then taken off the clock, so the line has run for free.
 *
 * No thread runs while it owes a pause. So whoever wakes a sleeper or makes a thread has paid for
 * it, whatever the means, and no lock or library need be known. Only a sleep that ends by its
 * timeout, or a wait for the disk, is paid for afterwards. */
#pragma once

#include "daemon/live/supervisor.h"

struct pauser;

struct pauser_sample {
    const struct task *task;
    const struct user_regs_struct *regs;
    uint64_t weight_ns; /* processor time */
    bool is_alone;      /* there is nobody to pause */
};

struct pauser_terms {
    uint64_t period_ns, seed;
    /* The thread is stopped. Returns the part of the sample's time to save, from 0 to 1. */
    double (*on_sample)(void *context, const struct pauser_sample *sample);
    /* After the samples of each round. False ends the run with an error. */
    bool (*on_round)(void *context, struct supervisor *supervisor, struct error *err);
    void *context;
};

/* For one run, whose `tick_ns` must not be 0. */
struct pauser *pauser_new(struct pauser_terms terms);
void pauser_free(struct pauser *pauser);
struct observer pauser_observer(struct pauser *pauser);

/* Real time less this is virtual time. */
uint64_t pauser_delay_ns(const struct pauser *pauser);

struct processor_use {
    uint64_t running_ns;
    uint64_t kept_waiting_ns; /* though the program alone would have left a processor free */
};

struct processor_use pauser_processor_use(const struct pauser *pauser);
