#include "daemon/cli/command.h"
#include "daemon/report/exchange.h"
#include "daemon/report/location.h"
#include "daemon/report/report.h"
#include "schedules/json_field.h"

static const struct {
    const char *key, *words;
} outcomes[] = {
    [CORPUS_IMPORT_ADDED] = { "added", "imported" },
    [CORPUS_IMPORT_SAME] = { "same", "already stored:" },
    [CORPUS_IMPORT_REFUSED] = { "kept_stored", "not imported:" },
};

static void print_outcome(const struct invocation *call, const struct finding *finding,
                          enum corpus_import outcome)
{
    AUTO_FREE char *headline = location_headline(finding);
    terminal_line(call->report, STYLE_STRONG, "%s %s %s: %s", outcomes[outcome].words,
                  failure_kind_name(finding->kind), finding->id, headline);
    report_target(call->report, &finding->target);
    if (outcome == CORPUS_IMPORT_REFUSED)
        terminal_line(call->report, STYLE_WARNING,
                      "the corpus has this finding with another command or schedule, and keeps "
                      "that; 'replay FILE' runs this one");
    else
        command_print_replay_hint(call, finding->id);
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    if (options->files.len == 0)
        return fail(err, "no file given; see 'racefuzz help import'");
    AUTO(corpus_findings_free) finding_list findings = { 0 };
    VEC_EACH(path, &options->files)
        if (!exchange_read(*path, &findings, err))
            return false;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(options->corpus, CORPUS_WRITE, err);
    AUTO_FREE enum corpus_import *imports = must_alloc(findings.len, sizeof *imports);
    if (!corpus || !corpus_import_findings(corpus, &findings, imports, err))
        return false;

    json_t *entries = json_array();
    json_auto_t *json = json_pack("{so}", "imported", entries);
    VEC_EACH(finding, &findings) {
        enum corpus_import outcome = imports[finding - findings.items];
        if (finding > findings.items)
            terminal_newline(call->report);
        print_outcome(call, finding, outcome);
        json_push(entries,
                  json_pack("{ss ss}", "id", finding->id, "outcome", outcomes[outcome].key));
    }
    if (findings.len == 0)
        terminal_line(call->report, STYLE_PLAIN, "no findings to import");
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command import_command = {
    .syntax = { "import", FOR_IMPORT, OPERANDS_FILES },
    .run = carry_out,
    .always_reports = true,
    .usage = "FILE... [OPTIONS]",
    .summary = "add exported findings to the corpus",
    .description = "Stores the findings in files that export or --json wrote, and prints the "
                   "command that replaying each would run. Runs nothing. - is standard input. If "
                   "any file is bad, nothing is stored.",
};
