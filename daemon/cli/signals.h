/* What signals do to racefuzz itself. They are caught rather than ignored, because an ignored
 * signal would stay ignored in the target. */
#pragma once

#include <stdatomic.h>

/* A write to a closed pipe fails instead of killing, and children can be waited for. */
void signals_prepare(void);
/* From now on SIGINT, SIGTERM and SIGHUP set the flag that is returned. A second SIGINT kills. */
const atomic_bool *signals_catch_stop(void);
