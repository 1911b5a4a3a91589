#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "daemon is not built yet");
}

const struct command daemon_command = {
    .syntax = { "daemon", FOR_DAEMON, OPERANDS_NONE },
    .run = carry_out,
    .usage = "[OPTIONS]",
    .summary = "search the submitted programs",
    .description = "Not built yet.",
};
