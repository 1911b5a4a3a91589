#include "daemon/debug/debug_replay.h"

#include "daemon/debug/live_session.h"
#include "daemon/debug/serial_session.h"

bool debug_replay_run(struct finding *finding, const struct target *target, uint32_t times,
                      const atomic_bool *stop, const struct debug_wishes *wishes,
                      struct replay_result *result, struct error *err)
{
    if (wishes->gdb_socket && wishes->gdb_argument_count)
        return fail(err, "--gdb-socket starts no gdb to give --gdb-arg to");
    if (wishes->is_live)
        return live_session_run(finding, target, times, wishes, stop, result, err);
    if (!replay_run(finding, target, times, stop, result, err))
        return false;
    /* Being told to stop is no error, wherever it finds us. */
    return !result->tried || serial_session_run(finding, target, wishes, stop, err) ||
           atomic_load(stop);
}
