/* What a causal profile has measured, and what follows from it. An experiment speeds one line up by
 * some steps of 10%, or none for the baseline, and yields for each progress point a number of
 * visits and their cost in virtual time. A gain is the part of the baseline's cost per visit that
 * is saved. All zero is empty. */
#pragma once

#include <stdint.h>

#include "schedules/base/memory.h"

#define STUDY_STEPS 10
#define STUDY_HEADLINE_STEP 5 /* lines are ranked by this one */

enum point_kind {
    POINT_WHOLE_RUN,
    POINT_THROUGHPUT,
    POINT_LATENCY, /* its cost is the time spent between begin and end, by all visitors */
};

struct study_point {
    char *name;
    enum point_kind kind;
};

struct yield {
    double cost_ns, visits;
    double elapsed_ns; /* virtual; the same as the cost but for a latency */
};

/* The sums over like experiments, at one point. */
struct tally {
    uint32_t experiments;
    struct yield sum;
    double cost_squares, visit_squares, products;
};

struct tallies {
    struct tally by_step[STUDY_STEPS + 1];
};

struct study_line {
    char *file, *function;
    uint32_t line;
    bool is_chosen; /* by the user */
    /* At the baseline: its processor time, and the part during which another thread was awake or
     * waiting for a timeout. */
    uint64_t samples;
    double time_ns, accompanied_ns;
    VEC(struct tallies) by_point;
};

struct study {
    VEC(struct study_point) points;
    VEC(struct study_line) lines;
    VEC(struct tally) baseline; /* by point */
    /* The first whole run, whose caches may have been cold. It counts until two others can. */
    struct tally first_run;
    uint64_t rounds;   /* of sampling at the baseline */
    double sampled_ns; /* and the virtual time that they cover */
    uint32_t experiments, baselines;
};

struct trial_choice {
    size_t line;
    unsigned step; /* 0 for the baseline, which needs no line */
};

struct gain {
    double value;         /* 0.25: a quarter less time */
    double error;         /* half of the 95% interval; NAN if too little is known */
    uint32_t experiments; /* 0 if it follows from the line's share, since it runs alone */
};

void study_free(struct study *study);

size_t study_add_point(struct study *study, const char *name, enum point_kind kind);
size_t study_add_line(struct study *study, const char *file, uint32_t line, const char *function);
/* `yields` has one for each point. */
void study_add_experiment(struct study *study, struct trial_choice choice,
                          const struct yield *yields);

struct tally study_baseline(const struct study *study, size_t point);
struct tally study_tally(const struct study *study, struct trial_choice choice, size_t point);
/* Its processor time over the time that passed: more than 1 if threads run it side by side. */
double study_share(const struct study *study, size_t line);
/* Whether there is nobody to pause while it runs, so that it needs no experiment. */
bool study_runs_alone(const struct study *study, size_t line);
/* False if it is not known. */
bool study_gain(const struct study *study, struct trial_choice choice, size_t point,
                struct gain *gain);

struct ranked_line {
    size_t line;
    struct gain headline;
};

typedef VEC(struct ranked_line) ranking;

/* Replaces `ranks` by the lines that have a headline gain, the greatest first. */
void study_rank(const struct study *study, size_t point, ranking *ranks);

static inline double study_speedup(unsigned step)
{
    return (double)step / STUDY_STEPS;
}
