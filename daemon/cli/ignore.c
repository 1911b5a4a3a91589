#include "corpus/corpus.h"
#include "daemon/cli/command.h"
#include "schedules/json_field.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const struct options *options = call->options;
    if (!options->id)
        return fail(err, "no finding given; 'racefuzz list' shows their ids");
    if (options->undo && options->reason)
        return fail(err, "--undo takes no --reason");
    AUTO(finding_free) struct finding finding = { 0 };
    if (!command_load_finding(call, &finding, err))
        return false;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(options->corpus, CORPUS_WRITE, err);
    AUTO(corpus_standing_free) struct corpus_standing before = { 0 };
    if (!corpus || !corpus_look_up(corpus, finding.id, &before, err))
        return false;
    const char *reason = options->undo ? NULL : options->reason ?: before.ignored_for ?: "";
    if (!corpus_ignore(corpus, finding.id, reason, err))
        return false;

    terminal_line(call->report, STYLE_PLAIN, "%s %s %s: %s", reason ? "ignoring" : "not ignoring",
                  failure_kind_name(finding.kind), finding.id, finding.summary);
    json_auto_t *json = json_pack("{ss sb so}", "id", finding.id, "ignored", reason != NULL,
                                  "ignored_reason", json_text(reason && *reason ? reason : NULL));
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command ignore_command = {
    .syntax = { "ignore", FOR_IGNORE, OPERANDS_ID },
    .run = carry_out,
    .usage = "ID [OPTIONS]",
    .summary = "silence a known finding",
    .description = "From now on this bug neither ends a search nor makes it fail, in this build or "
                   "a later one. The finding stays in the corpus, and list marks it.",
};
