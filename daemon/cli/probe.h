/* What racefuzz needs from the kernel and the CPU. Each feature is tried, not inferred from a
 * version, and in a child process, so that a sandbox that kills for it ends only the probe. */
#pragma once

#include <stddef.h>

#include "schedules/base/error.h"

enum probe_need { PROBE_REQUIRED, PROBE_FOR_SPEED, PROBE_OPTIONAL };

struct probe {
    const char *name;
    enum probe_need need;
    bool (*attempt)(struct error *err);
    const char *purpose, *remedy;
};

/* NULL past the last. */
const struct probe *probe_row(size_t index);
/* Whether the feature works; if not, `err` says what happened. */
MUST_USE bool probe_run(const struct probe *probe, struct error *err);
