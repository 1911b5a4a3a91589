#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "slow is not built yet");
}

const struct command slow_command = {
    .syntax = { "slow", FOR_SLOW, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "--factor F [OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "run a program slower by an exact factor",
    .description = "Not built yet.",
};
