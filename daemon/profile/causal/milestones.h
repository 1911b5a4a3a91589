/* Counts the visits to a study's progress points. A line that the user names gets a probe, as for a
 * slowdown that is never due, so each thread counts its own arrivals. Without such lines, a program
 * that uses coz.h is given the counters that it asks dlsym() for, in the run's shared memory. */
#pragma once

#include "daemon/live/supervisor.h"
#include "daemon/profile/causal/named_line.h"
#include "daemon/profile/causal/study.h"

struct milestones {
    struct study *study;
    const named_lines *lines; /* its first points */
    bool serves_coz;          /* some module uses coz.h */
    /* Of the run: */
    struct plan probes;
    uint64_t ended_arrivals[RF_LIVE_MAX_SLOWDOWNS];
    site_list lookups; /* the starts of dlsym() */
};

/* In this run so far. */
struct visits {
    uint64_t begun, ended; /* the same but for a latency */
};

#define MILESTONES_MAX_POINTS (RF_LIVE_MAX_COUNTERS / 2)

/* Adds the named lines to the study, which must have no points. */
MUST_USE bool milestones_open(struct milestones *milestones, struct study *study,
                              const named_lines *lines, struct error *err);
void milestones_close(struct milestones *milestones);
/* Call once for each module, before the observer hears of it. */
void milestones_note_module(struct milestones *milestones, const struct module *module);
/* For one run. */
struct observer milestones_observer(struct milestones *milestones);
struct visits milestones_read(const struct milestones *milestones,
                              const struct supervisor *supervisor, size_t point);
