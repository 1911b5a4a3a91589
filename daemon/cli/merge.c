#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "merge is not built yet");
}

const struct command merge_command = {
    .syntax = { "merge", FOR_MERGE, OPERANDS_FILES },
    .run = carry_out,
    .usage = "INTO FROM... [OPTIONS]",
    .summary = "add other corpora to one",
    .description = "Not built yet.",
};
