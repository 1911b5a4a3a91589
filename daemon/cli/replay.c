#include "daemon/campaign/replay.h"

#include <unistd.h>

#include "daemon/binary/image.h"
#include "daemon/cli/command.h"
#include "daemon/cli/program.h"
#include "daemon/cli/signals.h"
#include "daemon/live/live_replay.h"
#include "daemon/report/report.h"
#include "schedules/finding_json.h"
#include "schedules/json_field.h"

static bool locate_program(struct target *target, char *const *moved, struct error *err)
{
    if (!moved && access(target->path, F_OK) < 0)
        return fail(err, "%s is gone; say where it is now with '-- PROGRAM'", target->path);
    if (!moved)
        return image_check_program(target->path, err);
    if (!program_set_path(target, moved[0], err))
        return false;
    /* New arguments are meant from here; stored ones from the stored directory. */
    if (moved[1] || target->argv.len == 0) {
        program_set_arguments(target, moved);
        return program_use_current_directory(target, err);
    }
    free(target->argv.items[0]);
    target->argv.items[0] = must_strdup(target->path);
    return true;
}

/* A schedule may count arrivals inside getenv(), so a variable keeps its place. The values of those
 * stored only by name come from our own environment. */
static void override_variable(struct target *target, const char *variable)
{
    size_t name_len = strcspn(variable, "=");
    VEC_EACH(name, &target->env_names)
        if (strlen(*name) == name_len && strncmp(*name, variable, name_len) == 0 &&
            setenv(*name, variable + name_len + 1, true) == 0)
            return;
    program_set_variable(target, variable);
}

static bool adapt_target(struct target *target, const struct options *options, struct error *err)
{
    if (!locate_program(target, options->program, err))
        return false;
    if (access(target->directory, X_OK) < 0 && !program_use_current_directory(target, err))
        return false;
    const char *input = options->stdin_path ?: target->stdin_path;
    if (input && !program_set_stdin(target, input, err))
        return false;
    VEC_EACH(variable, &options->env)
        override_variable(target, *variable);
    return true;
}

static void print_outcome(struct terminal *out, const struct finding *finding,
                          const struct replay_result *result)
{
    if (result->reproduced > 0) {
        report_finding(out, finding);
        terminal_newline(out);
        terminal_put(out, STYLE_BAD, "reproduced %u/%u", result->reproduced, result->tried);
    } else if (!result->applies) {
        terminal_put(out, STYLE_WARNING, "the schedule of %s no longer applies", finding->id);
    } else if (result->tried == 0) {
        terminal_put(out, STYLE_WARNING, "stopped before the first try ended");
    } else {
        terminal_put(out, STYLE_GOOD, "%s did not happen again: reproduced 0/%u", finding->id,
                     result->tried);
    }
    const char *why_not = result->why_not.text;
    if (*why_not)
        terminal_put(out, STYLE_PLAIN, "; %s%s", result->reproduced ? "otherwise: " : "", why_not);
    terminal_newline(out);
}

static json_t *outcome_to_json(const struct finding *finding, const struct replay_result *result)
{
    const char *why_not = result->why_not.text;
    return json_pack("{sI sI sb so so}", "tried", (json_int_t)result->tried, "reproduced",
                     (json_int_t)result->reproduced, "applies", result->applies, "why_not",
                     json_text(*why_not ? why_not : NULL), "finding", finding_to_json(finding));
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    AUTO(finding_free) struct finding finding = { 0 };
    if (!command_load_finding(call, &finding, err))
        return false;
    AUTO(target_free) struct target target = { 0 };
    target_copy(&target, &finding.target);
    if (!adapt_target(&target, options, err))
        return false;

    terminal_line(call->status, STYLE_STRONG, "replaying %s", finding.id);
    report_target(call->status, &target);
    terminal_newline(call->status);
    terminal_flush(call->status);
    struct replay_result result = { 0 };
    bool is_live =
        options->engine ? strcmp(options->engine, "live") == 0 : finding.pace != PACE_SERIAL;
    if (is_live && finding.pace == PACE_SERVED) {
        terminal_line(call->status, STYLE_WARNING,
                      "note: it failed under outside traffic; send that again now");
        terminal_flush(call->status);
    }
    if (!(is_live ? live_replay_run : replay_run)(&finding, &target, options->times,
                                                  signals_catch_stop(), &result, err))
        return false;

    json_auto_t *json = outcome_to_json(&finding, &result);
    json_put(json, "engine", json_text(is_live ? "live" : "serial"));
    bool written = json_file_write(call->json, json, err);
    print_outcome(call->report, &finding, &result);
    if (result.reproduced > 0)
        *status = STATUS_FINDING;
    else
        *status = result.applies && result.tried > 0 ? STATUS_CLEAN : STATUS_UNTESTED;
    return written;
}

const struct command replay_command = {
    .syntax = { "replay", FOR_REPLAY, OPERANDS_ID_AND_PROGRAM },
    .run = carry_out,
    .always_reports = true,
    .usage = "[ID] [OPTIONS] [-- PROGRAM [ARG...]]",
    .summary = "make a stored finding happen again",
    .description = "Runs the command and the schedule stored with a finding, the latest by "
                   "default. PROGRAM names a program that has moved; the stored arguments are "
                   "kept unless others follow it.",
};
