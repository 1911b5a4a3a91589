#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/queue/claim.h"
#include "daemon/queue/overview.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    AUTO(job_request_free)
    struct job_request request = { .strategy = must_strdup(options->strategy),
                                   .engine = must_strdup(options->engine),
                                   .seed = options->seed,
                                   .time_ns = options->time_ns,
                                   .runs = options->runs,
                                   .workers = (uint32_t)options->workers,
                                   .max_preemptions = (uint32_t)options->preemptions,
                                   .shard = (uint32_t)options->shard.index,
                                   .shards = (uint32_t)options->shard.count,
                                   .keep_going = options->keep_going };
    if (!program_from_options(&request.target, options, err))
        return false;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(options->corpus, CORPUS_WRITE, err);
    uint32_t number;
    bool is_new;
    if (!corpus || !corpus_submit_job(corpus, &request, &number, &is_new, err))
        return false;

    AUTO_FREE char *command = overview_command(&request);
    terminal_line(call->report, STYLE_PLAIN, "job %u%s: %s", number,
                  is_new ? "" : " was there already", command);
    if (!claim_is_taken(options->corpus, CLAIM_DAEMON))
        terminal_line(call->status, STYLE_WARNING, "note: no daemon is running on %s yet",
                      options->corpus);
    json_auto_t *json = json_pack("{sI sb}", "job", (json_int_t)number, "new", is_new);
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command submit_command = {
    .syntax = { "submit", FOR_SUBMIT, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "queue a program for the daemon",
    .description = "Stores a job in the corpus, with run's options, and prints its number. The "
                   "budget is for each build of PROGRAM. Variables get their values from the "
                   "daemon's environment, unless they are given with --env.",
};
