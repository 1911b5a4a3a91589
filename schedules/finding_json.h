/* A finding as JSON; docs/formats.md is the reference. The result is valid whatever bytes the
 * finding's strings hold: those needed to run the target again survive exactly, and in text for
 * people an invalid byte becomes U+FFFD. It may reach a terminal, so dump it with JSON_DUMP_FLAGS.
 * json_text() in json_field.h makes a JSON string of any other bytes. */
#pragma once

#include <jansson.h>

#include "schedules/finding.h"
#include "schedules/json_field.h"

/* A new reference, never NULL: the report's fields, and steps, output, schedule and target. */
json_t *finding_to_json(const struct finding *finding);
json_t *coverage_to_json(const coverage_history *coverage);
/* `json` is untrusted. `finding` is overwritten, and left zeroed on failure. */
MUST_USE bool finding_from_json(const json_t *json, struct finding *finding, struct error *err);
/* The same from text, which need not end in NUL. */
MUST_USE bool finding_from_text(const char *text, size_t len, struct finding *finding,
                                struct error *err);
/* By way of JSON, so it fails for a finding that could not be read back once it was stored. `to` is
 * overwritten. */
MUST_USE bool finding_copy(struct finding *to, const struct finding *from, struct error *err);
