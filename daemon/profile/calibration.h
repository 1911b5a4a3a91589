/* What padding does on this processor: how long each filler takes, how exactly each filler and
 * placement reaches a target, and how much it changes the time of the code around it. */
#pragma once

#include <jansson.h>

#include "daemon/patch/filler.h"

#define CALIBRATION_STYLES ((size_t)FILLER_COUNT * PLACEMENT_COUNT)

struct calibrated_style {
    struct padding_style style;
    double error, disturbance; /* as shares */
};

struct calibration {
    char cpu[128];
    double filler_ns[FILLER_COUNT];
    /* The processor time that a program is charged for a sample and for a ptrace stop. */
    double sample_ns, stop_ns;
    struct calibrated_style ranking[CALIBRATION_STYLES]; /* the best first */
};

/* Takes a few tenths of a second. The calling thread must have no children. */
MUST_USE bool calibration_measure(struct calibration *calibration, struct error *err);
/* The time of just one filler, in a fraction of a millisecond. */
MUST_USE bool calibration_measure_filler(enum filler filler, double *ns, struct error *err);

/* The cache is only a convenience: one that is missing or damaged is not loaded. */
bool calibration_load(struct calibration *calibration);
/* Returns the path, for the caller to free, or NULL if it cannot be written. */
char *calibration_save(const struct calibration *calibration);
/* From the cache, or else measured and saved. */
MUST_USE bool calibration_get(struct calibration *calibration, struct error *err);

void calibration_name_cpu(char *name, size_t size);
json_t *calibration_to_json(const struct calibration *calibration);
