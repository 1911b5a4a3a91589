/* Whether a finding's word may open a file; source.h says why it often may not. */
#pragma once

#include "schedules/finding.h"

/* The path at which to read the lines of `frames`, which are all in one file; for free(), or NULL.
 */
char *source_access_path(const struct finding *finding, const struct frame *const *frames,
                         size_t count);
