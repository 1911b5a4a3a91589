#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/cli/signals.h"
#include "daemon/cli/value.h"
#include "daemon/profile/causal/forecast.h"
#include "daemon/report/progress.h"

#define DEFAULT_RATE_HZ 1000
#define LONG_FIRST_RUN_SECONDS 10

static bool parse_lines(named_lines *lines, const char *option, const word_list *texts,
                        struct error *err)
{
    VEC_EACH(text, texts) {
        const char *colon = strrchr(*text, ':');
        uint64_t line;
        if (!colon || colon == *text || !value_number(colon + 1, 1, UINT32_MAX, &line, err))
            return fail(err, "%s: '%.200s' is not FILE:LINE, as in queue.c:42", option, *text);
        named_lines_add(lines, option, *text, (size_t)(colon - *text), (uint32_t)line);
    }
    return true;
}

static void show_progress(void *context, const struct causal_result *result)
{
    const struct study *study = &result->study;
    const char *hint = study->experiments || result->seconds < LONG_FIRST_RUN_SECONDS ? ""
                       : study->points.len ? " (waiting for visits to the progress point)"
                                           : " (a program that never ends needs --progress)";
    AUTO_FREE char *status =
        must_format("%s: run %s, %s experiment%s%s", text_seconds(result->seconds).text,
                    text_count(result->runs).text, text_count(study->experiments).text,
                    text_plural(study->experiments), hint);
    progress_line_show(context, result->seconds, status);
}

/* The most speed-ups at which any line is known, with the baseline; 0 if none is known at all. */
static unsigned longest_curve(const struct study *study)
{
    unsigned longest = 0;
    struct gain gain;
    for (size_t point = 0; point < study->points.len; point++) {
        for (size_t line = 0; line < study->lines.len; line++) {
            unsigned known = 0;
            for (unsigned step = 1; step <= STUDY_STEPS; step++)
                known += study_gain(study, (struct trial_choice){ line, step }, point, &gain);
            longest = MAX(longest, known ? known + 1 : 0);
        }
    }
    return longest;
}

static bool write_files(const struct invocation *call, const struct causal_result *result,
                        const struct target *target, struct error *err)
{
    struct output_file *coz = outputs_file(call->outputs, "coz");
    struct output_file *html = outputs_file(call->outputs, "html");
    json_auto_t *json = forecast_to_json(result, target);
    /* One that fails does not stop the others. */
    bool ok = json_file_write(call->json, json, err);
    ok &= OUTPUT_FILE_WRITE(coz, err, forecast_write_coz, result);
    ok &= OUTPUT_FILE_WRITE(html, err, forecast_write_html, result, target, call->options->top);
    return ok;
}

static bool report(const struct invocation *call, const struct causal_result *result,
                   const struct target *target, struct error *err)
{
    unsigned points = longest_curve(&result->study);
    AUTO(string_list_free) string_list notes = { 0 };
    forecast_list_notes(result, &notes);
    if (!points && result->is_complete)
        VEC_PUSH(&notes, must_format("no line took enough processor time to be worth a try: %s "
                                     "mostly waits, or is too short to measure",
                                     target->argv.items[0]));
    else if (!points)
        VEC_PUSH(&notes,
                 must_strdup("nothing could be predicted yet; allow more --time or --runs"));
    if (call->options->coz && points && points < FORECAST_COZ_POINTS)
        VEC_PUSH(&notes, must_format("set Minimum Points to %u or less in Coz's viewer", points));
    forecast_print(call->report, result, call->options->top);
    terminal_flush(call->report);
    VEC_EACH(note, &notes)
        terminal_line(call->status, STYLE_WARNING, "note: %s", *note);
    return write_files(call, result, target, err);
}

static void result_cleanup(struct causal_result *result)
{
    study_free(&result->study);
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    AUTO(target_free) struct target target = { 0 };
    AUTO(named_lines_free) named_lines progress = { 0 }, chosen = { 0 };
    if (!parse_lines(&progress, "--progress", &options->progress, err) ||
        !parse_lines(&chosen, "--line", &options->lines, err) ||
        !program_from_options(&target, options, err) ||
        !outputs_spare(call->outputs, target.path, "the program", err))
        return false;
    struct progress_line line = { .terminal = call->status };
    struct experiments_order order = { .target = &target,
                                       .progress = &progress,
                                       .chosen = &chosen,
                                       .time_ns = options->time_ns,
                                       .runs = options->runs,
                                       .rate_hz = options->rate_hz ?: DEFAULT_RATE_HZ,
                                       .seed = options->seed,
                                       .wants_curve = options->coz || options->html,
                                       .stop = signals_catch_stop(),
                                       .on_progress = show_progress,
                                       .context = &line };
    AUTO(result_cleanup) struct causal_result result = { 0 };
    bool ok = experiments_run(&order, &result, err);
    progress_line_clear(&line);
    bool has_gains = longest_curve(&result.study) > 0;
    *status = has_gains ? STATUS_CLEAN : STATUS_UNTESTED;
    struct error later;
    return (ok || has_gains) && report(call, &result, &target, ok ? err : &later) && ok;
}

const struct command causal_command = {
    .syntax = { "causal", FOR_CAUSAL, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "predict what speeding each line up would gain",
    .description =
        "Speeds lines up virtually, by pausing the other threads while they run, and predicts what "
        "the whole program would gain. The program needs a line table (-g). It runs many times, "
        "with its output dropped: for up to 30 s by default, or longer if a run is long.",
};
