/* Every entry into the agent comes here, and is told where the target goes on. */
#pragma once

#include "agent/sys.h"

/* Called by entry.S with the registers saved. */
uint64_t dispatch_entry(void);
/* Where a new fiber, or the first after a rewind, begins. */
_Noreturn void dispatch_begin(void);
