#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "profile is not built yet");
}

const struct command profile_command = {
    .syntax = { "profile", FOR_PROFILE, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "show where a program spends its time",
    .description = "Not built yet.",
};
