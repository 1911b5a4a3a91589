/* Whether failures of two builds are the same. A signature and an id hold within one build, since
 * they depend on line numbers; what is compared here survives edits elsewhere in the source. */
#pragma once

#include "schedules/finding.h"

/* `failing` is the first of the failure's threads, or NULL. */
bool likeness_of_failure(const struct finding *known, enum failure_kind kind, const char *summary,
                         const struct place *failing);
/* The failures are alike, and if both need slowdowns, a function races in both. */
bool likeness_of_bug(const struct finding *known, const struct finding *found);
