#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/profile/slow_report.h"
#include "daemon/report/progress.h"
#include "daemon/report/text.h"

struct onlooker {
    const struct invocation *call;
    struct progress_line line;
};

static void show_progress(void *context, double factor_so_far)
{
    struct onlooker *onlooker = context;
    double seconds = command_seconds(onlooker->call);
    AUTO_FREE char *status = must_format("racefuzz slow: %s, %.2f times slower as a whole so far",
                                         text_seconds(seconds).text, factor_so_far);
    progress_line_show(&onlooker->line, seconds, status);
}

/* The best style that has what the user chose. */
static struct padding_style choose_style(const struct calibration *calibration,
                                         const struct options *options)
{
    const struct calibrated_style *row = calibration->ranking;
    while ((options->filler && strcmp(options->filler, filler_name(row->style.filler)) != 0) ||
           (options->placement &&
            strcmp(options->placement, filler_placement_name(row->style.placement)) != 0))
        row++;
    return row->style;
}

static void free_catalog(struct catalog **catalog)
{
    catalog_free(*catalog);
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    if (options->factor == 0)
        return fail(err, "say how many times slower, as in --factor 2");
    AUTO(target_free) struct target target = { 0 };
    struct calibration calibration;
    if (!program_from_options(&target, options, err) ||
        !outputs_spare(call->outputs, target.path, "the program", err) ||
        !calibration_get(&calibration, err))
        return false;
    AUTO(function_names_free) named_functions names = { 0 };
    VEC_EACH(name, &options->functions)
        VEC_PUSH(&names, (struct named_function){ .name = *name });

    struct onlooker onlooker = { call, progress_line_beside_program(call->status) };
    struct slowing_order order = {
        &calibration, choose_style(&calibration, options), options->factor,
        &names,       .on_progress = show_progress,        .context = &onlooker
    };
    AUTO(free_catalog) struct catalog *catalog = catalog_new(NULL);
    struct runner_order run = { &target, catalog,
                                .diverts_output = outputs_take_stdout(call->outputs) };
    struct slowing_result result;
    struct runner_outcome outcome;
    if (!slowing_run(&order, run, &result, &outcome, err))
        return false;

    AUTO(slow_report_free) struct slow_report report = { 0 };
    slow_report_make(&report, &order, &result, &outcome, catalog);
    slow_report_print(call->status, &report);
    json_auto_t *json = slow_report_to_json(&report);
    *status = runner_exit_code(&outcome);
    return json_file_write(call->json, json, err);
}

const struct command slow_command = {
    .syntax = { "slow", FOR_SLOW, OPERANDS_PROGRAM },
    .run = carry_out,
    .usage = "--factor F [OPTIONS] [--] PROGRAM [ARG...]",
    .summary = "run a program slower by an exact factor",
    .description =
        "Runs PROGRAM once, with its own input, output and files, and pads its blocks, or "
        "those of the chosen functions, until they take F times as long. Reports what it "
        "reached on standard error, and exits as the program did.",
};
