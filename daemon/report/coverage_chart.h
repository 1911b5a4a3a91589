/* Coverage over time, drawn for a page. */
#pragma once

#include <stdio.h>

#include "schedules/coverage.h"

extern const char coverage_chart_style[];

/* With its heading. `ending` says what the last point is,
 * as in "found". */
void coverage_chart_write(FILE *out, const coverage_history *history, const char *ending);
