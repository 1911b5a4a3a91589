#include "daemon/profile/audit.h"
#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/cli/signals.h"
#include "daemon/profile/outside_profiler.h"
#include "daemon/profile/sheet.h"
#include "daemon/report/progress.h"
#include "daemon/report/text.h"
#include "schedules/json_field.h"

#define DEFAULT_RUNS 3
#define GOOD_SCORE 0.9
#define POOR_SCORE 0.7
#define NOTABLE_STRAY 0.05
#define NOTABLE_NOISE 0.1

struct job {
    const struct invocation *call;
    struct audit_order order;
    struct audit audit;
    struct progress_line line;
};

static void job_cleanup(struct job *job)
{
    audit_free(&job->audit);
    sampling_cleanup(&job->order.sampling);
    atlas_cleanup(&job->order.atlas);
    catalog_free(job->order.run.catalog);
}

static void on_progress(void *context, unsigned run, const char *what)
{
    struct job *job = context;
    double seconds = command_seconds(job->call);
    AUTO_FREE char *status = must_format("%s: run %u, %s", text_seconds(seconds).text, run, what);
    progress_line_show(&job->line, seconds, status);
}

static enum style style_of(double score)
{
    return score >= GOOD_SCORE ? STYLE_GOOD : score >= POOR_SCORE ? STYLE_WARNING : STYLE_BAD;
}

static bool has_notable_stray(const struct audit_trial *trial)
{
    return trial->is_scored && trial->stray_ns >= NOTABLE_STRAY * trial->added_ns;
}

static void add_trial(struct sheet *sheet, const struct audit_trial *trial)
{
    sheet_add_row(sheet, trial->is_scored ? STYLE_PLAIN : STYLE_FAINT);
    sheet_add_cell(sheet, "%s", trial->function->function);
    sheet_add_cell(sheet, "%.1f", trial->factor);
    sheet_add_cell(sheet, "%.0f ms", trial->added_ns / 1e6);
    sheet_add_cell(sheet, "%.0f ms", trial->placed_ns / 1e6);
    if (trial->is_scored)
        sheet_add_cell(sheet, "%.0f", 100 * trial->score);
    else
        sheet_add_cell(sheet, "none");
    if (has_notable_stray(trial))
        sheet_add_cell(sheet, "%.0f ms in %s", trial->stray_ns / 1e6, trial->stray->function);
    else
        sheet_add_cell(sheet, "%s", trial->is_scored ? "" : "(too little was added)");
}

static void print_audit(const struct job *job, const char *profiler)
{
    static const struct sheet_column columns[] = {
        { "function", false }, { "factor", true }, { "added", true },
        { "put there", true }, { "score", true },  { "put elsewhere", false },
    };
    struct terminal *out = job->call->report;
    const struct audit *audit = &job->audit;
    AUTO(sheet_free) struct sheet sheet = { 0 };
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        VEC_PUSH(&sheet.columns, columns[i]);
    VEC_EACH(trial, &audit->trials)
        add_trial(&sheet, trial);
    terminal_put(out, STYLE_STRONG, "audit of %s on %s: ", profiler,
                 job->order.run.target->argv.items[0]);
    terminal_line(out, style_of(audit->score), "score %.0f of 100", 100 * audit->score);
    terminal_line(out, STYLE_PLAIN,
                  "a plain run uses %.0f ms of processor time; one function was slowed at a time, "
                  "and profiled in %s run%s",
                  audit->plain_ns / 1e6, text_count(job->order.runs).text,
                  text_plural(job->order.runs));
    sheet_print(out, &sheet);
    terminal_flush(out);
    if (audit->noise > NOTABLE_NOISE)
        terminal_line(job->call->status, STYLE_WARNING,
                      "note: like runs differed by %.0f%% of the time added, which can cost any "
                      "profiler as many points; use a quieter machine or more --runs",
                      100 * audit->noise);
}

static json_t *trial_to_json(const struct audit_trial *trial)
{
    json_t *json =
        json_pack("{so so sf sf sf}", "function", json_text(trial->function->function), "module",
                  json_text(trial->function->module), "factor", trial->factor, "added_seconds",
                  trial->added_ns / 1e9, "placed_seconds", trial->placed_ns / 1e9);
    if (trial->is_scored)
        json_put(json, "score", json_real(100 * trial->score));
    if (has_notable_stray(trial))
        json_put(json, "elsewhere",
                 json_pack("{so sf}", "function", json_text(trial->stray->function), "seconds",
                           trial->stray_ns / 1e9));
    return json;
}

static bool write_json(const struct job *job, const char *profiler, struct error *err)
{
    const struct audit *audit = &job->audit;
    json_t *functions = json_array();
    VEC_EACH(trial, &audit->trials)
        json_push(functions, trial_to_json(trial));
    json_auto_t *json =
        json_pack("{ss ss* sf sf sf so so}", "profiler", profiler, "sampler",
                  job->order.command ? NULL : audit->sampler, "score", 100 * audit->score, "noise",
                  100 * audit->noise, "plain_seconds", audit->plain_ns / 1e9, "runs",
                  json_count(job->order.runs), "functions", functions);
    return json_file_write(job->call->json, json, err);
}

static bool check_options(const struct options *options, bool is_perf, struct error *err)
{
    if (options->profiler && options->profiler_command)
        return fail(err, "--profiler and --profiler-command each name the profiler; give one");
    if (options->sampler && (is_perf || options->profiler_command))
        return fail(err, "--sampler is for racefuzz's own profiler");
    if (options->rate_hz && options->profiler_command)
        return fail(err, "--rate cannot reach --profiler-command; set the rate in the command");
    return options->factor != 1 || fail(err, "--factor 1 adds no time, so there is none to find");
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    const char *profiler = options->profiler_command ? "command" : options->profiler ?: "racefuzz";
    bool is_perf = strcmp(profiler, "perf") == 0;
    AUTO(target_free) struct target target = { 0 };
    if (!check_options(options, is_perf, err) || !program_from_options(&target, options, err) ||
        !outputs_spare(call->outputs, target.path, "the program", err))
        return false;
    AUTO_FREE char *command =
        is_perf ? outside_profiler_perf(options->rate_hz) : must_strdup(options->profiler_command);
    struct catalog *catalog = catalog_new(NULL);
    AUTO(job_cleanup) struct job job = { call, .line.terminal = call->status };
    job.order = (struct audit_order){
        .run = { &target, catalog, .is_quiet = true, .cancel = signals_catch_stop() },
        .atlas = atlas_new(catalog),
        .sampling = sampling_new(options->sampler, command ? 0 : options->rate_hz, err),
        .command = command,
        .names = options->functions.items,
        .name_count = options->functions.len,
        .factor = options->factor,
        .runs = options->runs ?: DEFAULT_RUNS,
        .on_progress = on_progress,
        .context = &job,
    };
    bool is_done = job.order.sampling && audit_run(&job.order, &job.audit, err);
    progress_line_clear(&job.line);
    if (!is_done)
        return false;
    AUTO_FREE char *own = must_format("racefuzz's %s sampler", job.audit.sampler);
    print_audit(&job, is_perf ? "perf" : command ? "the profiler's command" : own);
    *status = STATUS_CLEAN;
    return write_json(&job, profiler, err);
}

const struct command audit_command = {
    .syntax = { "audit", FOR_AUDIT, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "check a profiler against known slowdowns",
    .description = "Slows PROGRAM's hottest functions down, one at a time, runs a profiler on each "
                   "version, and scores how much of the added time it put in the right function. "
                   "PROGRAM is run about 20 times, and must do the same work in each. "
                   "--profiler-command gets the program as \"$@\", and writes lines of 'PLACE "
                   "WEIGHT' to $RACEFUZZ_SAMPLES, where PLACE is 0xADDRESS or a function's name.",
};
