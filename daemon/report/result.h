/* What a command that deals in findings came to. Every report file is written from this alone. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "daemon/campaign/campaign.h"

enum standing {
    STANDING_NEW,     /* found, and the corpus did not have it */
    STANDING_KNOWN,   /* found again, or merely shown */
    STANDING_IGNORED, /* the remark is the user's reason */
    /* Of a stored finding that was tried again: */
    STANDING_STILL_FAILS,
    STANDING_NOT_SEEN,
    STANDING_NO_LONGER_APPLIES,
};

struct result_entry {
    struct finding finding;
    enum standing standing;
    char *remark; /* "not seen in 900 runs (was 1 in 30)": it is shown alone. May be NULL. */
    /* What trying a stored finding again took; otherwise 0. */
    uint64_t runs;
    double seconds;
};

/* The pointers are lent, and all but `command` may be NULL. */
struct result {
    const char *command;                      /* "run" */
    const char *corpus;                       /* for the replay hint; NULL for the default one */
    const struct target *target;              /* what was searched */
    const struct campaign_progress *progress; /* of that search */
    const coverage_history *coverage;         /* of that search */
    const char *error;                        /* what cut the command short */
    const json_t *json; /* what --json gets from a command that has a form of its own */
    VEC(struct result_entry) entries;
};

/* A report format. It need not check its writes. */
typedef void result_writer(FILE *out, const struct result *result);

/* Copies `finding`, as a corpus would give it back, and `remark`. The entry is valid until the next
 * is added. */
MUST_USE struct result_entry *result_add(struct result *result, const struct finding *finding,
                                         enum standing standing, const char *remark,
                                         struct error *err);
/* Of the entries that should fail a CI job. */
size_t result_count_failures(const struct result *result);
/* These are for free(). The first is the summary of a search as the terminal got it, or a count of
 * the entries by standing. */
char *result_summary(const struct result *result);
char *result_replay_command(const struct result *result, const struct finding *finding);
/* Whether the command had nothing to test. */
bool result_is_untested(const struct result *result);
void result_free(struct result *result);

/* The remark with its standing: "ignored: a known bug", "not seen in 900 runs". For free(). */
char *result_entry_verdict(const struct result_entry *entry);
/* The finding, with what the entry adds. */
json_t *result_entry_to_json(const struct result_entry *entry);

/* "still_fails" */
const char *standing_key(enum standing standing);
bool standing_fails(enum standing standing);
