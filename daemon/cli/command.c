#include "daemon/cli/command.h"

#include "corpus/corpus.h"
#include "daemon/report/report.h"
#include "daemon/report/suggestion.h"

static const struct command *const commands[] = {
    &run_command,    &replay_command, &list_command,    &show_command,      &export_command,
    &import_command, &ignore_command, &regress_command, &merge_command,     &daemon_command,
    &submit_command, &status_command, &cancel_command,  &calibrate_command, &profile_command,
    &slow_command,   &causal_command, &audit_command,   &doctor_command,
};

const struct command *command_row(size_t index)
{
    return index < COUNT_OF(commands) ? commands[index] : NULL;
}

const struct command *command_find(const char *name, struct error *err)
{
    struct suggestion suggestion = { .typed = name };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->syntax.command) == 0)
            return commands[i];
        suggestion_offer(&suggestion, commands[i]->syntax.command);
    }
    suggestion_offer(&suggestion, "help");
    if (strchr(name, '/'))
        error_set(err, "unknown command '%.200s'; did you mean 'run %.200s'?", name, name);
    else if (suggestion.best)
        error_set(err, "unknown command '%s'; did you mean '%s'?", name, suggestion.best);
    else
        error_set(err, "unknown command '%.80s'; see 'racefuzz --help'", name);
    return NULL;
}

void command_print_replay_hint(const struct invocation *call, const char *id)
{
    report_replay_command(call->report, call->racefuzz, command_corpus_hint(call), id);
}

bool command_load_finding(const struct invocation *call, struct finding *finding, struct error *err)
{
    const char *path = call->options->corpus;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_READ, err);
    return corpus && corpus_load_finding(corpus, call->options->id, finding, err);
}
