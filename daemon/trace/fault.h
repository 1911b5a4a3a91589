/* What the supervisor does when a guest stops for anything but a request: a patch's trap, a system
 * call or rdtsc at a site that is not patched yet, or a real fault, which goes to the agent with
 * the original address in place of a relocated one. */
#pragma once

#include "daemon/trace/guest.h"

MUST_USE bool fault_on_signal(struct guest *guest, struct user_regs_struct *regs,
                              struct error *err);
MUST_USE bool fault_on_syscall(struct guest *guest, struct error *err);
