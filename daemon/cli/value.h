/* The kinds of value that options take. Each parser accepts the whole text or fails, quoting it. */
#pragma once

#include <stdint.h>

#include "schedules/base/error.h"

/* Decimal digits only. */
MUST_USE bool value_number(const char *text, uint64_t min, uint64_t max, uint64_t *number,
                           struct error *err);
/* Digits, with or without a decimal point. */
MUST_USE bool value_decimal(const char *text, double min, double max, double *number,
                            struct error *err);
/* A decimal number and a unit from ns to d; seconds if there is none: "90", "1.5s", "30m". */
MUST_USE bool value_duration(const char *text, uint64_t *duration_ns, struct error *err);
/* Marks the exit codes in a list such as "0,1,3-5", and leaves the others alone. */
MUST_USE bool value_exit_list(const char *text, bool listed[256], struct error *err);
/* A POSIX extended regular expression. */
MUST_USE bool value_check_regex(const char *text, struct error *err);
