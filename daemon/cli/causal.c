#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "causal is not built yet");
}

const struct command causal_command = {
    .syntax = { "causal", FOR_CAUSAL, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "predict what speeding each line up would gain",
    .description = "Not built yet.",
};
