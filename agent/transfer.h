/* Reading and writing. A call that could block is tried without blocking and the thread parks, but
 * the target sees the whole blocking contract: whole writes, MSG_WAITALL, timeouts, SIGPIPE. */
#pragma once

#include "agent/sys.h"

/* Makes `call`, whose first argument is the descriptor, as if that had O_NONBLOCK. `blocks` says
 * whether it does not really have it. */
long transfer_try(struct call *call, bool *blocks);
/* Parks until the descriptor is ready for `events`. Returns 0, or what the call should. */
long transfer_await(uint64_t fd, short events);

long on_read(struct call *call);
long on_write(struct call *call);
long on_sendmmsg(struct call *call);
long on_recvmmsg(struct call *call);
long on_splice(struct call *call);
