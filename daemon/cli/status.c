#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "status is not built yet");
}

const struct command status_command = {
    .syntax = { "status", FOR_STATUS, OPERANDS_ID },
    .run = carry_out,
    .usage = "[JOB] [OPTIONS]",
    .summary = "show the daemon's jobs",
    .description = "Not built yet.",
};
