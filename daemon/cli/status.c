#include "daemon/cli/command.h"
#include "daemon/cli/value.h"
#include "daemon/queue/overview.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const char *path = call->options->corpus;
    uint64_t only = 0;
    if (call->options->id && !value_number(call->options->id, 1, INT32_MAX, &only, err))
        return fail_while(err, "a job goes by its number");
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_READ, err);
    AUTO(overview_free) struct overview overview = { 0 };
    if (!corpus || !overview_load(&overview, corpus, path, (uint32_t)only, err))
        return false;
    overview_print(call->report, &overview);
    json_auto_t *json = overview_to_json(&overview);
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command status_command = {
    .syntax = { "status", FOR_STATUS, OPERANDS_ID },
    .run = carry_out,
    .usage = "[JOB] [OPTIONS]",
    .summary = "show the daemon's jobs",
    .description = "Shows each job's state, progress, command and findings, and whether a daemon "
                   "is running. Runs nothing.",
};
