#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "submit is not built yet");
}

const struct command submit_command = {
    .syntax = { "submit", FOR_SUBMIT, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "queue a program for the daemon",
    .description = "Not built yet.",
};
