#include "daemon/campaign/replay.h"

#include "daemon/cli/command.h"
#include "daemon/cli/signals.h"
#include "daemon/cli/stored_target.h"
#include "daemon/debug/debug_replay.h"
#include "daemon/live/live_replay.h"
#include "daemon/report/exchange.h"
#include "daemon/report/report.h"
#include "schedules/finding_json.h"
#include "schedules/json_field.h"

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

static bool write_reports(const struct invocation *call, const struct finding *finding,
                          const struct replay_result *outcome, bool is_live, struct error *err)
{
    const char *why_not = outcome->why_not.text;
    json_auto_t *json =
        json_pack("{sI sI sb sb so so ss}", "tried", (json_int_t)outcome->tried, "reproduced",
                  (json_int_t)outcome->reproduced, "applies", outcome->applies, "rebuilt",
                  outcome->was_refitted, "why_not", json_text(*why_not ? why_not : NULL), "finding",
                  finding_to_json(finding), "engine", is_live ? "live" : "serial");
    AUTO(result_free)
    struct result result = { .command = "replay",
                             .corpus = command_corpus_hint(call),
                             .json = json };
    AUTO_FREE char *remark = must_format("reproduced %u/%u%s%s", outcome->reproduced,
                                         outcome->tried, *why_not ? "; " : "", why_not);
    enum standing standing = outcome->reproduced ? STANDING_STILL_FAILS
                             : outcome->applies  ? STANDING_NOT_SEEN
                                                 : STANDING_NO_LONGER_APPLIES;
    return result_add(&result, finding, standing, remark, err) &&
           outputs_write_reports(call->outputs, &result, err);
}

/* An id is hex digits, so any other word is a file. */
static bool load_finding(const struct invocation *call, struct finding *finding, struct error *err)
{
    const char *word = call->options->id;
    if (!word ||
        (!word[strspn(word, "0123456789abcdefABCDEF")] && strlen(word) < sizeof finding->id) ||
        (!strpbrk(word, "./") && strcmp(word, "-") != 0 && access(word, F_OK) < 0))
        return command_load_finding(call, finding, err);
    AUTO(corpus_findings_free) finding_list findings = { 0 };
    if (!outputs_spare(call->outputs, word, "the finding", err) ||
        !exchange_read(word, &findings, err))
        return false;
    if (findings.len != 1)
        return fail(err, "%s has %zu findings; import it, and replay one by its ID", word,
                    findings.len);
    *finding = findings.items[--findings.len];
    return true;
}

static void announce(struct terminal *out, const struct finding *finding,
                     const struct target *target, bool is_live)
{
    terminal_line(out, STYLE_STRONG, "replaying %s", finding->id);
    report_target(out, target);
    terminal_newline(out);
    if (is_live && finding->pace == PACE_SERVED)
        terminal_line(out, STYLE_WARNING,
                      "note: it failed under outside traffic; send that again now");
    terminal_flush(out);
}

static bool replay(const struct invocation *call, struct finding *finding,
                   const struct target *target, bool is_live, struct replay_result *result,
                   struct error *err)
{
    const struct options *options = call->options;
    const atomic_bool *stop = signals_catch_stop();
    struct debug_wishes wishes = { .is_live = is_live,
                                   .gdb = options->gdb,
                                   .gdb_arguments = options->gdb_arguments.items,
                                   .gdb_argument_count = options->gdb_arguments.len,
                                   .gdb_socket = options->gdb_socket,
                                   .core = outputs_file(call->outputs, "core"),
                                   .is_stdout_taken = outputs_take_stdout(call->outputs),
                                   .status = call->status };
    if (debug_is_wished(&wishes))
        return debug_replay_run(finding, target, options->times, stop, &wishes, result, err);
    return (is_live ? live_replay_run : replay_run)(finding, target, options->times, stop, result,
                                                    err);
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    AUTO(finding_free) struct finding finding = { 0 };
    AUTO(target_free) struct target target = { 0 };
    if (!load_finding(call, &finding, err) ||
        !stored_target_adapt(&target, &finding.target, options->program, options, err) ||
        !outputs_spare_target(call->outputs, &target, err))
        return false;
    bool is_live =
        options->engine ? strcmp(options->engine, "live") == 0 : finding.pace != PACE_SERIAL;
    announce(call->status, &finding, &target, is_live);
    struct replay_result result = { 0 };
    if (!replay(call, &finding, &target, is_live, &result, err))
        return false;
    replay_mask_result(&result, &target);
    if (result.was_refitted && result.applies)
        terminal_line(
            call->status, STYLE_WARNING,
            "note: this is another build, so the schedule's sites were found again in it");

    bool written = write_reports(call, &finding, &result, is_live, err);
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
    .usage = "[ID | FILE] [OPTIONS] [-- PROGRAM [ARG...]]",
    .summary = "make a stored finding happen again",
    .description = "Runs the command and the schedule of a finding: the latest by default, or an "
                   "exported one. After a rebuild, its sites are found again. PROGRAM names a "
                   "program that has moved; the stored arguments are kept unless others follow it.",
};
