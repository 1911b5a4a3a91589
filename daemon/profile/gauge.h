/* Turns what can be seen of a run, its samples and its markers, into the governor's readings, and
 * the governor's answers into padding. */
#pragma once

#include "daemon/profile/governor.h"
#include "daemon/profile/padding.h"

/* By the index of the governor's function. */
struct gauged {
    site_id site;
    struct padded *padded; /* NULL until it has been seen to matter */
    uint32_t samples;      /* in this phase */
    uint64_t all_samples;
    uint64_t marks_then;
    double resting;            /* the part of a padded phase that it is owed without padding */
    VEC(uint64_t) counts_then; /* by step: those that are too old to choose a marker by */
    double counted_ns;         /* the native time of the others */
};

struct gauge {
    struct padding *padding;
    struct governor governor;
    VEC(struct gauged) functions;
    struct map by_site;                          /* 1 + index */
    VEC(size_t) marked;                          /* functions */
    uint32_t unpadded_samples, newcomer_samples; /* in this phase */
};

void gauge_free(struct gauge *gauge);
/* With a factor for the whole, functions are added as they are sampled. */
size_t gauge_add(struct gauge *gauge, site_id function, double factor);
void gauge_take_sample(struct gauge *gauge, const struct program *program, remote_addr address);

/* Gives the governor the phase's reading. `cpu_ns` is without the cost of stops and samples, and
 * each sample stands for `sample_ns` of it. Returns the share of the phase that was in functions
 * which should be padded but are not yet. */
double gauge_end_phase(struct gauge *gauge, enum phase phase, double cpu_ns, double sample_ns);
/* Ends the epoch, and prepares the padding and markers of the next. The padding must be off. */
void gauge_replan(struct gauge *gauge, double actual_ns);
/* Before each padded phase. */
void gauge_choose_resting(struct gauge *gauge);
