#include "daemon/cli/command.h"
#include "daemon/queue/overview.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const char *path = call->options->corpus;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_READ, err);
    AUTO(overview_free) struct overview overview = { 0 };
    if (!corpus || !overview_load(&overview, corpus, path, err))
        return false;
    overview_print(call->report, &overview);
    json_auto_t *json = overview_to_json(&overview);
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command status_command = {
    .syntax = { "status", FOR_STATUS, OPERANDS_NONE },
    .run = carry_out,
    .usage = "[OPTIONS]",
    .summary = "show the daemon's jobs",
    .description = "Shows each job's state, progress, command and findings, and whether a daemon "
                   "is running. Runs nothing.",
};
