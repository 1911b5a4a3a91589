/* What `slow` reached, for people and as JSON. */
#pragma once

#include "daemon/profile/slowing.h"
#include "daemon/report/terminal.h"

/* A function, with its clones and cold parts. */
struct slow_row {
    char *name;
    double native_ns, native_variance, actual_ns, samples;
    bool is_refused, is_missing;
    VEC(const struct slowed_function *) parts;
};

struct slow_report {
    const struct slowing_order *order;
    struct catalog *catalog;
    struct slowing_result result;
    struct runner_outcome outcome;
    VEC(struct slow_row) rows; /* the chosen functions, or the hottest */
};

/* It takes over `result`, and borrows `order` and `catalog`. `report` must be zeroed. */
void slow_report_make(struct slow_report *report, const struct slowing_order *order,
                      const struct slowing_result *result, const struct runner_outcome *outcome,
                      struct catalog *catalog);
void slow_report_free(struct slow_report *report);
void slow_report_print(struct terminal *out, const struct slow_report *report);
json_t *slow_report_to_json(const struct slow_report *report);
