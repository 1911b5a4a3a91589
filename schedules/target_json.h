/* A target as JSON; docs/formats.md is the reference. Every string survives byte for byte. */
#pragma once

#include "schedules/json_field.h"
#include "schedules/target.h"

/* A new reference, never NULL. */
json_t *target_to_json(const struct target *target);
/* `json` is untrusted. `target` is overwritten, and left zeroed on failure. */
MUST_USE bool target_from_json(const json_t *json, struct target *target, struct error *err);
