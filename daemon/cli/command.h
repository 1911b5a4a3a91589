/* The commands. Each lives in a file of its own and has a row in command.c. */
#pragma once

#include "daemon/cli/outputs.h"
#include "daemon/os.h"
#include "daemon/report/terminal.h"
#include "schedules/finding.h"

enum exit_status {
    STATUS_CLEAN = 0,
    STATUS_FINDING = 1,
    STATUS_ERROR = 2,
    STATUS_UNTESTED = 3,
};

/* One use of a command: what it was asked, and where its answers go. */
struct invocation {
    const char *racefuzz; /* the name by which this program was called */
    uint64_t started_ns;
    const struct options *options;
    struct terminal *report, *status;
    struct outputs *outputs;
    struct output_file *json; /* one of them, which every command has */
};

/* False is a usage or set-up error. Otherwise `*status` is set. */
typedef bool command_function(const struct invocation *call, enum exit_status *status,
                              struct error *err);

struct command {
    struct syntax syntax;
    command_function *run;
    /* When a file takes standard output: whether the text report moves to standard error, or is
     * left out. */
    bool always_reports;
    const char *usage; /* what follows the command's name */
    const char *summary, *description;
};

extern const struct command run_command, replay_command, list_command, show_command, export_command,
    import_command, ignore_command, regress_command, merge_command, daemon_command, submit_command,
    status_command, cancel_command, calibrate_command, profile_command, slow_command,
    causal_command, audit_command, doctor_command;

/* NULL past the last. */
const struct command *command_row(size_t index);
MUST_USE const struct command *command_find(const char *name, struct error *err);
/* The corpus that a hint must name, or NULL for the default one. */
static inline const char *command_corpus_hint(const struct invocation *call)
{
    const char *corpus = call->options->corpus;
    return strcmp(corpus, OPTIONS_DEFAULT_CORPUS) != 0 ? corpus : NULL;
}

static inline double command_seconds(const struct invocation *call)
{
    return (double)(os_now_ns() - call->started_ns) / 1e9;
}

/* Prints the command line that replays finding `id`. */
void command_print_replay_hint(const struct invocation *call, const char *id);
/* The finding that the command line names, or else the latest. */
MUST_USE bool command_load_finding(const struct invocation *call, struct finding *finding,
                                   struct error *err);
