/* A schedule as JSON; docs/formats.md is the reference. The reader is strict, because a key that
 * it skipped would change what the schedule means, and whatever it accepts keeps the rules in
 * schedule.h: every site indexes the module table, and every count is in range. */
#pragma once

#include "schedules/json_field.h"
#include "schedules/schedule.h"

/* A new reference, never NULL. */
json_t *schedule_to_json(const struct schedule *schedule);
/* `json` is untrusted. `schedule` is overwritten, and left zeroed on failure. Each of its sites
 * gets a label, which may be empty. */
MUST_USE bool schedule_from_json(const json_t *json, struct schedule *schedule, struct error *err);
/* The same from text, which need not end in NUL. */
MUST_USE bool schedule_from_text(const char *text, size_t len, struct schedule *schedule,
                                 struct error *err);
