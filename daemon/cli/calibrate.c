#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "calibrate is not built yet");
}

const struct command calibrate_command = {
    .syntax = { "calibrate", FOR_CALIBRATE, OPERANDS_NONE },
    .run = carry_out,
    .usage = "[OPTIONS]",
    .summary = "measure the ways of slowing this processor down",
    .description = "Not built yet.",
};
