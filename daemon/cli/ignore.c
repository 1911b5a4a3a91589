#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "ignore is not built yet");
}

const struct command ignore_command = {
    .syntax = { "ignore", FOR_IGNORE, OPERANDS_ID },
    .run = carry_out,
    .usage = "ID [OPTIONS]",
    .summary = "silence a known finding",
    .description = "Not built yet.",
};
