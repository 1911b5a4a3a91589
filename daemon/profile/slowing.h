/* Runs a program once, slower by a factor: all of it, or chosen functions. Every few milliseconds
 * the padding is taken out for a moment, which shows how fast the program would be without it. */
#pragma once

#include "daemon/profile/calibration.h"
#include "daemon/profile/function_names.h"
#include "daemon/profile/padding.h"
#include "daemon/profile/runner.h"

struct slowed_function {
    site_id site;  /* its start */
    double factor; /* that was asked for */
    /* Its own processor time: what it would have needed, and what it took. */
    double native_ns, actual_ns;
    double samples;         /* behind `native_ns`, whose relative error is one over their root */
    double native_variance; /* of `native_ns`, from estimating that of the padded phases */
    double level;           /* for padding_add(), to reach the factor all the time */
    bool is_refused;
    uint64_t size;
    extent_list copies; /* see struct padded */
};

typedef VEC(struct slowed_function) slowed_functions;

struct slowing_order {
    const struct calibration *calibration;
    struct padding_style style;
    double factor;
    /* With none of either, the factor is for the program's whole processor time. */
    named_functions *names;     /* may be NULL; their sites are filled in */
    slowed_functions functions; /* only their `site` and `factor` are read */
    /* Called now and then. May be NULL. */
    void (*on_progress)(void *context, double factor_so_far);
    void *context;
};

struct slowing_result {
    slowed_functions functions;        /* the chosen, or all that were sampled */
    double native_ns, native_error_ns; /* of the whole; a standard deviation */
    double actual_ns;                  /* its processor time, and racefuzz's own */
    double padded_share;               /* of the time: that in padded phases */
    bool is_measured;                  /* else the run was too short, and the above are guesses */
    bool has_fine_samples;             /* by perf events, rather than by stopping threads */
};

void slowing_result_free(struct slowing_result *result);

/* It takes the last of the observers, and sets the tick. */
MUST_USE bool slowing_run(const struct slowing_order *order, struct runner_order run,
                          struct slowing_result *result, struct runner_outcome *outcome,
                          struct error *err);
