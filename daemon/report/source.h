/* The source lines that a finding names, read from disk as they are now. The paths come from debug
 * information or a corpus, so only regular files are opened and only so much of each is read. */
#pragma once

#include "daemon/report/terminal.h"
#include "schedules/finding.h"

/* Each file starts with a blank line. A file that cannot be read is passed over in silence. */
void source_print(struct terminal *out, const struct finding *finding);
