#include "daemon/campaign/resume.h"
#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/cli/signals.h"

#include "daemon/report/progress.h"
#include "daemon/report/report.h"
#include "schedules/finding_json.h"

/* What the campaign's listener works with. */
struct audience {
    const struct invocation *call;
    struct corpus *corpus;
    json_t *findings;
    struct progress_line line;
};

static bool on_finding(void *context, const struct finding *finding, struct error *err)
{
    struct audience *audience = context;
    struct terminal *report = audience->call->report;
    bool stored = corpus_add_finding(audience->corpus, finding, err);
    json_array_append_new(audience->findings, finding_to_json(finding));

    progress_line_clear(&audience->line);
    report_finding(report, finding);
    if (stored)
        command_print_replay_hint(audience->call, finding->id);
    if (audience->call->options->keep_going)
        terminal_newline(report);
    terminal_flush(report);
    return stored || fail_while(err, "finding %s was not stored", finding->id);
}

static void on_progress(void *context, const struct campaign_progress *progress)
{
    struct audience *audience = context;
    progress_line_update(&audience->line, progress);
}

static void on_note(void *context, const char *text)
{
    struct audience *audience = context;
    progress_line_clear(&audience->line);
    terminal_line(audience->call->status, STYLE_WARNING, "note: %s", text);
    terminal_flush(audience->call->status);
}

static bool search(struct audience *audience, const struct target *target,
                   struct campaign_progress *result, struct error *err)
{
    const struct options *options = audience->call->options;
    struct campaign_options campaign = {
        .workers = options->workers ?: campaign_allowed_cpus(),
        .seed = options->seed,
        .time_ns = options->time_ns,
        .runs = options->runs,
        .keep_going = options->keep_going,
        .strategy = options->strategy,
        .max_preemptions = (uint32_t)options->preemptions,
        .shard = (uint32_t)options->shard.index,
        .shards = (uint32_t)options->shard.count,
        .engine = options->engine,
        .started_ns = audience->call->started_ns,
    };
    struct campaign_listener listener = {
        .context = audience,
        .on_finding = on_finding,
        .on_progress = on_progress,
        .on_note = on_note,
        .stop = signals_catch_stop(),
    };
    bool searched = resume_search(audience->corpus, target, &campaign, &listener, result, err);
    progress_line_clear(&audience->line);
    return searched;
}

static bool write_json(const struct audience *audience, const struct campaign_progress *result,
                       struct error *err)
{
    json_auto_t *json = json_pack("{ss}", "engine", result->is_live ? "live" : "serial");
    json_object_update_new(json, progress_to_json(result));
    json_object_set(json, "findings", audience->findings);
    return json_file_write(audience->call->json, json, err);
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    AUTO(target_free) struct target target = { 0 };
    if (!program_from_options(&target, call->options, err))
        return false;
    const char *path = call->options->corpus;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_WRITE, err);
    if (!corpus)
        return false;

    json_auto_t *findings = json_array();
    struct audience audience = { call, corpus, findings, { .terminal = call->status } };
    struct campaign_progress result = { 0 };
    bool searched = search(&audience, &target, &result, err);
    bool found = json_array_size(findings) > 0;
    if (!searched && !found)
        return false;

    /* What was found before an error is still a result, but that error is the one to tell. */
    struct error later;
    bool written = write_json(&audience, &result, searched ? err : &later);
    if (!found || call->options->keep_going)
        progress_print_summary(call->report, &result);
    if (found)
        *status = STATUS_FINDING;
    else
        *status = result.concurrent ? STATUS_CLEAN : STATUS_UNTESTED;
    return searched && written;
}

const struct command run_command = {
    .syntax = { "run", FOR_RUN, OPERANDS_PROGRAM },
    .run = carry_out,
    .always_reports = true,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "search a program for concurrency bugs",
    .description = "Runs PROGRAM again and again, slowing different threads down, until the "
                   "first finding, the end of the budget, or Ctrl-C. Each finding is stored in "
                   "the corpus. Options end at PROGRAM, which is looked up on PATH.",
};
