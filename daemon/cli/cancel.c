#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "cancel is not built yet");
}

const struct command cancel_command = {
    .syntax = { "cancel", FOR_CANCEL, OPERANDS_ID },
    .run = carry_out,
    .usage = "JOB [OPTIONS]",
    .summary = "end a job",
    .description = "Not built yet.",
};
