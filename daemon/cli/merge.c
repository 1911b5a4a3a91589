#include "corpus/corpus.h"
#include "daemon/cli/command.h"
#include "daemon/report/text.h"
#include "schedules/json_field.h"

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const word_list *files = &call->options->files;
    if (files->len < 2)
        return fail(err, "merge needs the corpus to add to, and then at least one to add from");
    if (strcmp(call->options->corpus, OPTIONS_DEFAULT_CORPUS) != 0)
        return fail(err, "merge does not take --corpus; name the corpus to add to first");
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(files->items[0], CORPUS_WRITE, err);
    struct corpus_merger result;
    if (!corpus || !corpus_merge(corpus, files->items + 1, files->len - 1, &result, err))
        return false;

    terminal_line(call->report, STYLE_PLAIN,
                  "%s has %s finding%s (%s new) and %s schedule%s (%s new)", files->items[0],
                  text_count(result.findings).text, text_plural(result.findings),
                  text_count(result.new_findings).text, text_count(result.schedules).text,
                  text_plural(result.schedules), text_count(result.new_schedules).text);
    json_auto_t *json = json_object();
    json_put(json, "findings", json_count(result.findings));
    json_put(json, "new_findings", json_count(result.new_findings));
    json_put(json, "schedules", json_count(result.schedules));
    json_put(json, "new_schedules", json_count(result.new_schedules));
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command merge_command = {
    .syntax = { "merge", FOR_MERGE, OPERANDS_FILES },
    .run = carry_out,
    .usage = "INTO FROM... [OPTIONS]",
    .summary = "add corpora to another",
    .description = "Adds the findings, ignore marks, kept schedules and progress of each FROM to "
                   "INTO, which is created if need be. Order and repetition make no difference. "
                   "Runs nothing, imports no jobs, and changes nothing if a file is bad.",
};
