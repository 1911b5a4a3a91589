#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "regress is not built yet");
}

const struct command regress_command = {
    .syntax = { "regress", FOR_REGRESS, OPERANDS_ID_AND_PROGRAM },
    .run = carry_out,
    .usage = "[ID] [OPTIONS] [-- PROGRAM [ARG...]]",
    .summary = "try every stored finding on today's build",
    .description = "Not built yet.",
};
