/* Putting the agent into a process that is stopped just after exec. It is mapped, not preloaded,
 * so static programs and sanitizer builds get it too. */
#pragma once

#include "daemon/patch/space.h"
#include "daemon/trace/tracee.h"

/* Fills in the addresses of rf_shared.launch, and adds the program and its loader to `space` where
 * the agent will move them. Resuming the process then starts the agent. */
MUST_USE bool inject(struct tracee *tracee, struct catalog *catalog, struct space *space,
                     struct error *err);
