/* The program under test, as all the processes of one search or replay share it. */
#pragma once

#include <regex.h>
#include <stdatomic.h>

#include "daemon/patch/catalog.h"
#include "schedules/schedule.h"
#include "schedules/target.h"

struct subject {
    const struct target *target;
    string_list environment;
    struct catalog *catalog;
    regex_t fail_on;
    atomic_bool *writes_files; /* a run has asked for an overlay, so new engines start in one */
};

/* `known` may be NULL. */
MUST_USE bool subject_open(struct subject *subject, const struct target *target,
                           const module_table *known, struct error *err);
void subject_close(struct subject *subject);

/* Whether judging a run takes all its output. */
static inline bool subject_needs_output(const struct subject *subject)
{
    return subject->target->check || subject->target->fail_on;
}

/* For setting.cpu_features. */
uint64_t subject_cpu_features(void);
