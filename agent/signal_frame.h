/* The frame that a signal handler finds on its stack, laid out as the kernel would, with the
 * thread's original addresses in it. */
#pragma once

#include "agent/signals.h"

/* Points the running thread at the handler. False if its stack has no room. */
bool signal_frame_push(const struct signal_info *info, const struct signal_action *action,
                       uint64_t mask_to_restore);

long on_rt_sigreturn(struct call *call);
long on_sigaltstack(struct call *call);
