/* The forms in which a causal profile is given out. */
#pragma once

#include <jansson.h>

#include "daemon/profile/causal/experiments.h"
#include "daemon/profile/sheet.h"
#include "daemon/report/text.h"

/* Coz's viewer hides a line with fewer points than this until its slider is moved. */
#define FORECAST_COZ_POINTS 10

void forecast_print(struct terminal *out, const struct causal_result *result, size_t top);
json_t *forecast_to_json(const struct causal_result *result, const struct target *target);
void forecast_write_coz(FILE *out, const struct causal_result *result);
void forecast_write_html(FILE *out, const struct causal_result *result, const struct target *target,
                         size_t top);

/* What the forms share. Texts are the caller's to free. */

/* "12.5% +- 0.4" */
struct short_text forecast_gain_text(struct gain gain);
/* Fills an empty sheet with the `top` lines for one progress point, and `ranks` with the same. */
void forecast_tabulate(struct sheet *sheet, ranking *ranks, const struct study *study, size_t point,
                       size_t top);
/* "38 experiments in 12 runs and 9.1 s" */
char *forecast_describe_effort(const struct causal_result *result);
/* Whatever the reader should know before trusting it. */
void forecast_list_notes(const struct causal_result *result, string_list *notes);
