#include <sys/stat.h>

#include "daemon/campaign/campaign.h"
#include "daemon/cli/command.h"
#include "daemon/cli/signals.h"
#include "daemon/queue/claim.h"
#include "daemon/queue/logbook.h"
#include "daemon/queue/overview.h"
#include "daemon/queue/queue.h"
#include "daemon/report/text.h"

static void log_start(const struct queue_options *queue)
{
    struct stat file;
    logbook_write(queue->log, 0, "serving %s with %u core%s", queue->corpus_path, queue->cores,
                  text_plural(queue->cores));
    if (claim_is_taken(queue->corpus_path, CLAIM_DAEMON))
        logbook_write(queue->log, 0,
                      "another daemon serves it too; no job will run in both at once");
    if (stat(queue->corpus_path, &file) == 0 && (file.st_mode & (S_IWGRP | S_IWOTH)))
        logbook_write(queue->log, 0, "%s may write to it, and so run commands as this user",
                      file.st_mode & S_IWOTH ? "anyone" : "its group");
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(options->corpus, CORPUS_WRITE, err);
    if (!corpus)
        return false;
    struct queue_options queue = { .corpus_path = options->corpus,
                                   .corpus = corpus,
                                   .log = call->status,
                                   .stop = signals_catch_stop(),
                                   .cores = (uint32_t)options->workers ?: campaign_allowed_cpus(),
                                   .slice_ns = options->slice_ns,
                                   .time_ns = options->time_ns,
                                   .until_idle = options->until_idle };
    log_start(&queue);
    queue_serve(&queue);
    logbook_write(queue.log, 0, "stopped");

    AUTO(overview_free) struct overview overview = { 0 };
    if (!overview_load(&overview, corpus, options->corpus, 0, err))
        return false;
    /* To a service manager, any other status after its signal would be a failure of the service. */
    *status = atomic_load(queue.stop)            ? STATUS_CLEAN
              : overview_has_finding(&overview)  ? STATUS_FINDING
              : overview_has_untested(&overview) ? STATUS_UNTESTED
                                                 : STATUS_CLEAN;
    json_auto_t *json = overview_to_json(&overview);
    return json_file_write(call->json, json, err);
}

const struct command daemon_command = {
    .syntax = { "daemon", FOR_DAEMON, OPERANDS_NONE },
    .run = carry_out,
    .usage = "[OPTIONS]",
    .summary = "search the submitted programs",
    .description =
        "Runs the jobs that were submitted to the corpus, sharing the cores by recent "
        "yield, and starts a job again when its program is rebuilt. Whoever may write to "
        "the corpus can make it run commands; jobs that came in a copied corpus never run.",
};
