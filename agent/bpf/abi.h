/* All that the daemon sees of the BPF program. */
#pragma once

#include "agent/sample.h"

enum rf_bpf_event {
    RF_BPF_TICK,       /* of the CPU clock */
    RF_BPF_EARLY_TICK, /* the only one of a second clock, within a new thread's first period */
    RF_BPF_SLEEPS,     /* it leaves the processor; the sample is where it will wait */
    RF_BPF_PREEMPTED,  /* it leaves the processor but could go on; no registers or stack */
    RF_BPF_TRACED,     /* it stops for the supervisor; the same */
};

/* In the ring, this comes before each struct rf_sample. */
struct rf_bpf_header {
    uint64_t ran_ns;    /* the thread's time on a processor so far; at a tick it lags a little */
    uint64_t queued_ns; /* and waiting for one; 0 if the kernel does not count that */
    uint64_t event;
};

/* The program's global data, which the daemon maps. */
struct rf_bpf_shared {
    uint64_t pid_namespace; /* the inode of the daemon's, in which ids are given */
    uint64_t lost;          /* records that found the ring full */
};
