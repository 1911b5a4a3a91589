#include "daemon/cli/command.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    (void)call, (void)status;
    return fail(err, "import is not built yet");
}

const struct command import_command = {
    .syntax = { "import", FOR_IMPORT, OPERANDS_FILES },
    .run = carry_out,
    .usage = "FILE... [OPTIONS]",
    .summary = "add exported findings to the corpus",
    .description = "Not built yet.",
};
