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
    FOR_DOCTOR = 1 << 4,
    FOR_ALL = (1 << 5) - 1,
};

/* What a command takes besides options. */
enum operands {
    OPERANDS_NONE,
    OPERANDS_PROGRAM,        /* [--] PROGRAM [ARG...], where options end */
    OPERANDS_ID,             /* [ID], among the options */
    OPERANDS_ID_AND_PROGRAM, /* the same, then [-- PROGRAM [ARG...]] */
};

struct syntax {
    const char *command;
    enum option_scope scope;
    enum operands operands;
};

struct exit_codes {
    bool given, listed[256];
};

/* Strings are borrowed from the command line, and NULL when not given. */
struct options {
    const char *corpus, *json;
    const char *engine, *strategy, *setup, *check, *client, *only, *network, *fail_on, *stdin_path;
    uint64_t time_ns, runs, workers, timeout_ns; /* 0 when not given */
    uint64_t seed, max_stall_ns, preemptions, cpus, times;
    struct exit_codes ok_exit;
    VEC(const char *) env;
    bool keep_going, help;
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
