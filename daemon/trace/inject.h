/* Putting the agent into a process that is stopped just after exec. It is mapped, not preloaded,
 * so static programs and sanitizer builds get it too. */
#pragma once

#include "daemon/trace/guest.h"

/* Fills in rf_shared.launch, and adds the program and its loader to the guest's space where the
 * agent will move them. Resuming the process then starts the agent. */
MUST_USE bool inject(struct guest *guest, struct member *member, struct error *err);
