/* Checks a profiler against the one thing that can be known without one: if a single function is
 * padded, all the processor time that the kernel says was added is that function's. The profiler is
 * run on the plain program and on each padded one, and its shares are turned into times by the
 * kernel's totals for the same runs. */
#pragma once

#include "daemon/profile/atlas.h"
#include "daemon/profile/sampling.h"

struct audit_order {
    struct runner_order run; /* quiet, with no observers */
    struct atlas *atlas;
    struct sampling *sampling; /* finds the functions; and is what is checked, unless there is */
    const char *command;       /* this, for outside_profiler.h */
    const char *const *names;  /* of functions; with none, the hottest few */
    size_t name_count;
    double factor; /* 0: whatever doubles the program's time, within reason */
    uint64_t runs; /* of the profiler on each version of the program */
    void (*on_progress)(void *context, unsigned run, const char *what);
    void *context;
};

struct audit_trial {
    const struct frame *function; /* the atlas's */
    double factor;                /* about what it was slowed by */
    double added_ns;              /* by the kernel */
    double placed_ns;             /* what the profiler says that the function gained */
    const struct frame *stray;    /* the other function that it says gained most, or NULL */
    double stray_ns;
    bool is_scored; /* enough was added to stand out from the noise */
    double score;   /* 1 less the error over `added_ns`, and at least 0 */
};

struct audit {
    VEC(struct audit_trial) trials;
    double plain_ns;
    double
        noise; /* the largest gap between the two quickest runs of a version, over the time added */
    double score; /* the mean of the trials' */
    const char *sampler;
};

/* `audit` must be zeroed. */
MUST_USE bool audit_run(const struct audit_order *order, struct audit *audit, struct error *err);
void audit_free(struct audit *audit);
