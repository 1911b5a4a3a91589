#include "corpus/corpus.h"
#include "daemon/cli/command.h"
#include "daemon/report/report.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(options->corpus, CORPUS_READ, err);
    AUTO(finding_free) struct finding finding = { 0 };
    AUTO(corpus_standing_free) struct corpus_standing stored = { 0 };
    if (!corpus || !corpus_load_finding(corpus, options->id, &finding, err) ||
        !corpus_look_up(corpus, finding.id, &stored, err) ||
        !outputs_spare_target(call->outputs, &finding.target, err))
        return false;
    AUTO(result_free)
    struct result result = { .command = "show", .corpus = command_corpus_hint(call) };
    const char *reason = stored.ignored_for && *stored.ignored_for ? stored.ignored_for : NULL;
    const struct result_entry *entry = result_add(
        &result, &finding, stored.ignored_for ? STANDING_IGNORED : STANDING_KNOWN, reason, err);
    if (!entry)
        return false;

    report_finding(call->report, &finding);
    terminal_newline(call->report);
    AUTO_FREE char *verdict = result_entry_verdict(entry);
    if (stored.ignored_for)
        terminal_line(call->report, STYLE_WARNING, "%s", verdict);
    report_target(call->report, &finding.target);
    command_print_replay_hint(call, finding.id);

    *status = STATUS_CLEAN;
    json_auto_t *json = result_entry_to_json(entry);
    result.json = json;
    return outputs_write_reports(call->outputs, &result, err);
}

const struct command show_command = {
    .syntax = { "show", FOR_SHOW, OPERANDS_ID },
    .run = carry_out,
    .usage = "[ID] [OPTIONS]",
    .summary = "print the report of a stored finding",
    .description = "Prints the report of a finding, the latest by default, and the command "
                   "that replay would run. Runs nothing. The start of an ID is enough.",
};
