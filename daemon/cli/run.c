#include "daemon/campaign/chronicle.h"
#include "daemon/campaign/resume.h"
#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/cli/signals.h"
#include "daemon/report/location.h"
#include "daemon/report/progress.h"
#include "daemon/report/report.h"

/* What the campaign's listener works with. */
struct audience {
    const struct invocation *call;
    struct corpus *corpus;
    struct result *result;
    coverage_history *coverage;
    struct progress_line line;
};

static bool on_finding(void *context, const struct finding *finding, struct error *err)
{
    struct audience *audience = context;
    struct terminal *report = audience->call->report;
    AUTO(corpus_standing_free) struct corpus_standing before = { 0 };
    bool stored = corpus_look_up(audience->corpus, finding->id, &before, err) &&
                  corpus_add_finding(audience->corpus, finding, err);
    enum standing standing = before.is_stored ? STANDING_KNOWN : STANDING_NEW;
    if (!result_add(audience->result, finding, standing, NULL, err))
        return false;

    progress_line_clear(&audience->line);
    report_finding(report, finding);
    if (stored)
        command_print_replay_hint(audience->call, finding->id);
    if (audience->call->options->keep_going)
        terminal_newline(report);
    terminal_flush(report);
    return stored || fail_while(err, "finding %s was not stored", finding->id);
}

static void on_ignored(void *context, const struct finding *finding, const char *reason)
{
    struct audience *audience = context;
    AUTO_FREE char *headline = location_headline(finding);
    struct error err;
    progress_line_clear(&audience->line);
    terminal_line(audience->call->status, STYLE_FAINT, "ignored %s %s: %s",
                  failure_kind_name(finding->kind), finding->id, headline);
    if (!result_add(audience->result, finding, STANDING_IGNORED, *reason ? reason : NULL, &err))
        terminal_line(audience->call->status, STYLE_WARNING, "note: no report has it: %s",
                      err.text);
    terminal_flush(audience->call->status);
}

static void on_progress(void *context, const struct campaign_progress *progress)
{
    struct audience *audience = context;
    progress_line_update(&audience->line, progress);
}

static void on_note(void *context, const char *text)
{
    struct audience *audience = context;
    progress_line_note(&audience->line, text);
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
        .on_ignored = on_ignored,
        .on_progress = on_progress,
        .on_note = on_note,
        .stop = signals_catch_stop(),
        .coverage = audience->coverage,
    };
    bool searched = resume_search(audience->corpus, target, &campaign, &listener, result, err);
    progress_line_clear(&audience->line);
    chronicle_add_progress(audience->coverage, result, result->seconds);
    return searched;
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    AUTO(target_free) struct target target = { 0 };
    if (!program_from_options(&target, call->options, err) ||
        !outputs_spare_target(call->outputs, &target, err))
        return false;
    const char *path = call->options->corpus;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_WRITE, err);
    if (!corpus)
        return false;

    struct campaign_progress progress = { 0 };
    AUTO_VEC coverage_history coverage = { 0 };
    AUTO(result_free)
    struct result result = {
        .command = "run",
        .corpus = command_corpus_hint(call),
        .target = &target,
        .progress = &progress,
        .coverage = &coverage,
    };
    struct audience audience = { call, corpus, &result, &coverage, { .terminal = call->status } };
    bool searched = search(&audience, &target, &progress, err);
    bool found = result_count_failures(&result) > 0;
    if (!searched && !found)
        return false;

    /* What was found before an error is still a result, but that error is the one to tell. */
    struct error later;
    result.error = searched ? NULL : err->text;
    bool written = outputs_write_reports(call->outputs, &result, searched ? err : &later);
    if (!found || call->options->keep_going)
        progress_print_summary(call->report, &progress);
    if (found)
        *status = STATUS_FINDING;
    else
        *status = result_is_untested(&result) ? STATUS_UNTESTED : STATUS_CLEAN;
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
