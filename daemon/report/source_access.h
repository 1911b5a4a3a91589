/* Whether a finding's word may open a file; source.h says why it often may not. */
#pragma once

#include "schedules/finding.h"

/* The path at which to read the file of `frame`, for free(), or NULL. */
char *source_access_path(const struct finding *finding, const struct frame *frame);
