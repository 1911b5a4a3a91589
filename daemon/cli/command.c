#include "daemon/cli/command.h"

#include "corpus/corpus.h"
#include "daemon/cli/suggestion.h"
#include "daemon/report/report.h"

static const struct command commands[] = {
    {
        .syntax = { "run", FOR_RUN, OPERANDS_PROGRAM },
        .run = run_command,
        .always_reports = true,
        .usage = "[OPTIONS] [--] PROGRAM [ARG...]",
        .summary = "search a program for concurrency bugs",
        .description = "Runs PROGRAM again and again, slowing different threads down, until the "
                       "first finding, the end of the budget, or Ctrl-C. Each finding is stored in "
                       "the corpus. Options end at PROGRAM, which is looked up on PATH.",
    },
    {
        .syntax = { "replay", FOR_REPLAY, OPERANDS_ID_AND_PROGRAM },
        .run = replay_command,
        .always_reports = true,
        .usage = "[ID] [OPTIONS] [-- PROGRAM [ARG...]]",
        .summary = "make a stored finding happen again",
        .description = "Runs the command and the schedule stored with a finding, the latest by "
                       "default. PROGRAM names a program that has moved; the stored arguments are "
                       "kept unless others follow it.",
    },
    {
        .syntax = { "list", FOR_LIST, OPERANDS_NONE },
        .run = list_command,
        .usage = "[OPTIONS]",
        .summary = "list the stored findings",
        .description = "Lists the findings in the corpus, the latest last.",
    },
    {
        .syntax = { "show", FOR_SHOW, OPERANDS_ID },
        .run = show_command,
        .usage = "[ID] [OPTIONS]",
        .summary = "print the report of a stored finding",
        .description = "Prints the report of a finding, the latest by default, and the command "
                       "that replay would run. Runs nothing. The start of an ID is enough.",
    },
    {
        .syntax = { "doctor", FOR_DOCTOR, OPERANDS_NONE },
        .run = doctor_command,
        .usage = "[OPTIONS]",
        .summary = "check what this machine allows",
        .description = "Tries each kernel and CPU feature that racefuzz uses, and gives the remedy "
                       "for any that is missing. Exits 2 if a required one is.",
    },
};

const struct command *command_row(size_t index)
{
    return index < COUNT_OF(commands) ? &commands[index] : NULL;
}

const struct command *command_find(const char *name, struct error *err)
{
    struct suggestion suggestion = { .typed = name };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].syntax.command) == 0)
            return &commands[i];
        suggestion_offer(&suggestion, commands[i].syntax.command);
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
    const char *corpus = call->options->corpus;
    report_replay_command(call->report, call->racefuzz,
                          strcmp(corpus, OPTIONS_DEFAULT_CORPUS) != 0 ? corpus : NULL, id);
}

bool command_load_finding(const struct invocation *call, struct finding *finding, struct error *err)
{
    const char *path = call->options->corpus;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_READ, err);
    return corpus && corpus_load_finding(corpus, call->options->id, finding, err);
}
