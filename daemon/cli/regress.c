#include "corpus/corpus.h"
#include "daemon/campaign/regression.h"
#include "daemon/cli/command.h"
#include "daemon/cli/signals.h"
#include "daemon/cli/stored_target.h"
#include "daemon/report/location.h"
#include "daemon/report/progress.h"
#include "daemon/report/report.h"
#include "daemon/report/text.h"
#include "schedules/base/map.h"
#include "schedules/json_field.h"
#include "schedules/target_json.h"

struct audience {
    const struct invocation *call;
    struct corpus *corpus; /* to read; it may be read-only */
    struct result result;
    struct progress_line line;
};

static bool store(const struct audience *audience, const struct finding *finding, struct error *err)
{
    const char *path = audience->call->options->corpus;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_WRITE, err);
    return (corpus && corpus_add_finding(corpus, finding, err)) ||
           fail_while(err, "finding %s was not stored", finding->id);
}

static bool on_finding(void *context, const struct finding *finding, struct error *err)
{
    struct audience *audience = context;
    AUTO(corpus_standing_free) struct corpus_standing stored = { 0 };
    VEC_EACH(entry, &audience->result.entries)
        if (strcmp(entry->finding.id, finding->id) == 0)
            return true;
    if (!corpus_look_up(audience->corpus, finding->id, &stored, err))
        return false;
    enum standing standing = stored.ignored_for ? STANDING_IGNORED
                             : stored.is_stored ? STANDING_KNOWN
                                                : STANDING_NEW;
    if (!result_add(&audience->result, finding, standing, stored.ignored_for, err))
        return false;
    if (stored.ignored_for)
        return true;
    bool is_stored = store(audience, finding, err);
    progress_line_clear(&audience->line);
    report_finding(audience->call->report, finding);
    terminal_newline(audience->call->report);
    terminal_flush(audience->call->report);
    return is_stored;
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

static bool load_findings(const struct audience *audience, finding_list *findings,
                          struct error *err)
{
    const char *id = audience->call->options->id;
    if (!id)
        return corpus_load_findings(audience->corpus, findings, err);
    return corpus_load_finding(audience->corpus, id, VEC_PUSH(findings, (struct finding){ 0 }),
                               err);
}

static bool is_in_program(const struct finding *finding, const char *path)
{
    return strcmp(basename(finding->target.path), basename(path)) == 0;
}

/* The user's PROGRAM stands for the one of its name, or for the only one that the findings have. */
static const char *program_meant(const finding_list *findings, const char *given, struct error *err)
{
    bool is_only = true;
    VEC_EACH(finding, findings) {
        if (is_in_program(finding, given))
            return given;
        is_only &= is_in_program(finding, findings->items[0].target.path);
    }
    if (!is_only)
        error_set(err, "the findings are in several programs, and none is called %s; give an ID",
                  basename(given));
    return !is_only ? NULL : findings->len ? findings->items[0].target.path : given;
}

static void announce_once(struct terminal *out, const struct target *target, struct map *announced)
{
    json_auto_t *json = target_to_json(target);
    AUTO_FREE char *text = json_to_text(json);
    if (!(*map_slot(announced, mix_text(0, text) | 1))++)
        report_target(out, target);
}

/* Takes the findings that are to be tried, and shows each command that will be run. */
static bool make_cases(const struct invocation *call, finding_list *findings,
                       regression_cases *cases, struct error *err)
{
    char *const *moved = call->options->program;
    AUTO(map_free) struct map announced = { 0 };
    AUTO_FREE char *meant = moved ? must_strdup(program_meant(findings, moved[0], err)) : NULL;
    if (moved && !meant)
        return false;
    VEC_EACH(finding, findings) {
        if (meant && !is_in_program(finding, meant))
            continue;
        struct regression_case *each =
            VEC_PUSH(cases, (struct regression_case){ .finding = *finding });
        *finding = (struct finding){ 0 };
        if (stored_target_adapt(&each->target, &each->finding.target, moved, call->options,
                                &each->why_not)) {
            if (!outputs_spare_target(call->outputs, &each->target, err))
                return false;
            announce_once(call->status, &each->target, &announced);
        } else if (moved) {
            *err = each->why_not;
            return false;
        } else {
            regression_rule_out(each);
        }
    }
    terminal_flush(call->status);
    return true;
}

static char *remark_on(const struct regression_case *each)
{
    if (each->verdict == REGRESSION_FAILS)
        return must_strdup("still fails");
    if (each->verdict == REGRESSION_DOES_NOT_APPLY && !each->runs)
        return must_format("no longer applies: %s", each->why_not.text);
    if (each->verdict == REGRESSION_DOES_NOT_APPLY)
        return must_format("no longer applies: %s; nor did %s other run%s fail so",
                           each->why_not.text, text_count(each->runs).text,
                           text_plural(each->runs));
    return must_format("not seen in %s run%s (was 1 in %s)", text_count(each->runs).text,
                       text_plural(each->runs), text_count(MAX(each->finding.first_run, 1)).text);
}

static bool conclude(struct audience *audience, struct regression_case *each, struct error *err)
{
    static const enum standing standings[] = {
        [REGRESSION_NOT_SEEN] = STANDING_NOT_SEEN,
        [REGRESSION_FAILS] = STANDING_STILL_FAILS,
        [REGRESSION_DOES_NOT_APPLY] = STANDING_NO_LONGER_APPLIES,
    };
    AUTO(corpus_standing_free) struct corpus_standing stored = { 0 };
    AUTO_FREE char *remark = remark_on(each);
    if (!corpus_look_up(audience->corpus, each->finding.id, &stored, err))
        return false;
    /* Today's lines make the next report right, but the verdict stands without them. */
    struct error refusal;
    if (each->is_renewed && !store(audience, &each->finding, &refusal))
        on_note(audience, refusal.text);
    bool is_ignored = stored.ignored_for && each->verdict == REGRESSION_FAILS;
    struct result_entry *entry = result_add(
        &audience->result, &each->finding, is_ignored ? STANDING_IGNORED : standings[each->verdict],
        is_ignored ? stored.ignored_for : remark, err);
    if (entry) {
        entry->runs = each->runs;
        entry->seconds = (double)each->spent_ns / 1e9;
    }
    return entry != NULL;
}

static void print_verdicts(struct terminal *out, const struct result *result)
{
    VEC_EACH(entry, &result->entries) {
        AUTO_FREE char *headline = location_headline(&entry->finding);
        AUTO_FREE char *verdict = result_entry_verdict(entry);
        terminal_line(out, STYLE_PLAIN, "%s %s: %s", failure_kind_name(entry->finding.kind),
                      entry->finding.id, headline);
        terminal_line(out,
                      standing_fails(entry->standing)        ? STYLE_BAD
                      : entry->standing == STANDING_NOT_SEEN ? STYLE_GOOD
                                                             : STYLE_WARNING,
                      "  %s", verdict);
    }
    AUTO_FREE char *summary = result_summary(result);
    terminal_line(out, STYLE_STRONG, "%s", summary);
}

static bool try_cases(struct audience *audience, regression_cases *cases, struct error *err)
{
    const struct options *options = audience->call->options;
    struct campaign_options campaign = { .workers = options->workers ?: campaign_allowed_cpus(),
                                         .seed = options->seed,
                                         .time_ns = options->time_ns,
                                         .runs = options->runs,
                                         .started_ns = audience->call->started_ns };
    struct campaign_listener listener = { .context = audience,
                                          .on_finding = on_finding,
                                          .on_progress = on_progress,
                                          .on_note = on_note,
                                          .stop = signals_catch_stop() };
    bool ran = regression_run(cases, &campaign, &listener, err);
    progress_line_clear(&audience->line);
    struct error later;
    VEC_EACH(each, cases)
        ran = conclude(audience, each, ran ? err : &later) && ran;
    return ran;
}

static void audience_close(struct audience *audience)
{
    corpus_close(audience->corpus);
    result_free(&audience->result);
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    AUTO(audience_close)
    struct audience audience = {
        .call = call,
        .corpus = corpus_open(call->options->corpus, CORPUS_READ, err),
        .result = { .command = "regress", .corpus = command_corpus_hint(call) },
        .line.terminal = call->status,
    };
    AUTO(corpus_findings_free) finding_list findings = { 0 };
    AUTO(regression_cases_free) regression_cases cases = { 0 };
    if (!audience.corpus || !load_findings(&audience, &findings, err) ||
        !make_cases(call, &findings, &cases, err))
        return false;
    bool ran = try_cases(&audience, &cases, err);
    struct error later;
    audience.result.error = ran ? NULL : err->text;
    bool written = outputs_write_reports(call->outputs, &audience.result, ran ? err : &later);
    print_verdicts(call->report, &audience.result);
    if (result_count_failures(&audience.result))
        *status = STATUS_FINDING;
    else
        *status =
            cases.len && result_is_untested(&audience.result) ? STATUS_UNTESTED : STATUS_CLEAN;
    return ran && written;
}

const struct command regress_command = {
    .syntax = { "regress", FOR_REGRESS, OPERANDS_ID_AND_PROGRAM },
    .run = carry_out,
    .always_reports = true,
    .usage = "[ID] [OPTIONS] [-- PROGRAM [ARG...]]",
    .summary = "try every stored finding on today's build",
    .description = "Replays each stored finding, or just one, and where that passes, searches the "
                   "schedules near it. --runs is the budget of each, and --time of all together. "
                   "PROGRAM names a program that has moved. Exits 1 if any still fails.",
};
