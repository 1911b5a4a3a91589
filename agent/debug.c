#include "agent/debug.h"

#include "agent/run.h"

void debug_stop(enum rf_debug_event event, uint32_t detail)
{
    shared.debug.threads = run_describe_threads(true);
    sys_ask(RF_ASK_DEBUG, event, detail, 0);
    fiber_load_vectors();
}
