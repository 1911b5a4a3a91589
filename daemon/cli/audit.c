#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "audit is not built yet");
}

const struct command audit_command = {
    .syntax = { "audit", FOR_AUDIT, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "check a profiler against known slowdowns",
    .description = "Not built yet.",
};
