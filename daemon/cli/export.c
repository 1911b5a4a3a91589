#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "export is not built yet");
}

const struct command export_command = {
    .syntax = { "export", FOR_EXPORT, OPERANDS_ID },
    .run = carry_out,
    .usage = "[ID] [OPTIONS]",
    .summary = "write a finding as one JSON file",
    .description = "Not built yet.",
};
