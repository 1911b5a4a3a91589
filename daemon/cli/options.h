/* The command line. One table describes every option; parsing and help are both made from it.
 * Parsing looks only at the words: whether a file exists is for the command to find out. */
#pragma once

#include "schedules/target.h"

#define OPTIONS_DEFAULT_CORPUS "racefuzz.db"

/* Which commands take an option. */
enum option_scope {
    FOR_RUN = 1 << 0,
    FOR_REPLAY = 1 << 1,
    FOR_LIST = 1 << 2,
    FOR_SHOW = 1 << 3,
    FOR_EXPORT = 1 << 4,
    FOR_IMPORT = 1 << 5,
    FOR_IGNORE = 1 << 6,
    FOR_REGRESS = 1 << 7,
    FOR_MERGE = 1 << 8,
    FOR_DAEMON = 1 << 9,
    FOR_SUBMIT = 1 << 10,
    FOR_STATUS = 1 << 11,
    FOR_CANCEL = 1 << 12,
    FOR_CALIBRATE = 1 << 13,
    FOR_PROFILE = 1 << 14,
    FOR_SLOW = 1 << 15,
    FOR_CAUSAL = 1 << 16,
    FOR_AUDIT = 1 << 17,
    FOR_DOCTOR = 1 << 18,
    FOR_ALL = (1 << 19) - 1,
    FOR_SEARCH = FOR_RUN | FOR_SUBMIT,
    FOR_MEASURING = FOR_PROFILE | FOR_SLOW | FOR_CAUSAL | FOR_AUDIT,
    FOR_REPORTS = FOR_RUN | FOR_SHOW | FOR_REGRESS,
};

/* What a command takes besides options. */
enum operands {
    OPERANDS_NONE,
    OPERANDS_PROGRAM,        /* [--] PROGRAM [ARG...], where options end */
    OPERANDS_ID,             /* [ID], among the options */
    OPERANDS_ID_AND_PROGRAM, /* the same, then [-- PROGRAM [ARG...]] */
    OPERANDS_FILES,          /* any number, among the options */
};

struct syntax {
    const char *command;
    enum option_scope scope;
    enum operands operands;
};

struct exit_codes {
    bool given, listed[256];
};

struct shard {
    uint64_t index, count; /* from 1; both 0 when not given */
};

typedef VEC(const char *) word_list;

/* Strings are borrowed from the command line, and NULL when not given. */
struct options {
    const char *corpus, *json;
    const char *engine, *strategy, *setup, *check, *client, *only, *network, *fail_on, *stdin_path;
    uint64_t time_ns, runs, workers, timeout_ns; /* 0 when not given */
    uint64_t seed, max_stall_ns, slice_ns, preemptions, cpus, times;
    struct exit_codes ok_exit;
    struct shard shard;
    word_list env;
    bool keep_going, help;

    const char *junit, *sarif, *html, *output, *core, *folded, *llvm, *coz;
    const char *reason, *gdb_socket;
    word_list gdb_arguments;
    bool undo, until_idle, gdb;

    const char *mode, *sampler, *profiler, *profiler_command, *filler, *placement;
    word_list functions, progress, lines;
    double factor; /* 0 when not given */
    uint64_t rate_hz, top;

    word_list files;
    const char *id;
    char *const *program; /* and its arguments, up to a NULL; NULL when not given */
};

struct option_row {
    const char *name;     /* without the dashes */
    const char *argument; /* NULL for a flag */
    unsigned commands;    /* of enum option_scope */
    char letter;          /* or 0 */
    /* Stores `text` in the member of struct options at `offset`. */
    bool (*parse)(const struct option_row *row, const char *text, void *member, struct error *err);
    size_t offset;
    uint64_t min, max;                   /* of a number; of a duration, only `min` */
    const char *(*choice)(size_t index); /* the names allowed, NULL past the last; or NULL */
    const char *initial;                 /* parsed before the command line, or NULL */
    const char *help;
};

/* NULL past the last. */
const struct option_row *options_row(size_t index);
/* "a, b, c". The caller frees it. */
char *options_choices(const struct option_row *row);

/* `words` follow the command's name and end with NULL. Stops at --help. `options` must be zeroed,
 * and freed whatever the result. */
MUST_USE bool options_parse(struct options *options, const struct syntax *syntax,
                            char *const *words, struct error *err);
void options_free(struct options *options);
