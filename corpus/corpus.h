/* The corpus is one SQLite file that holds findings, how far each search has come
 * (corpus/searches.h) and the daemon's queue (corpus/jobs.h). Every write is one durable
 * transaction, and any number of processes may share the file. People pass corpora around, so what
 * is read from one is checked like any other input, and its strings may hold any bytes. A file that
 * is not a corpus is never changed.
 *
 * Threads may share a handle. Errors name the file. */
#pragma once

#include "schedules/finding.h"

struct corpus;

enum corpus_access {
    CORPUS_READ,  /* the file must exist */
    CORPUS_WRITE, /* the file and its folder must be writable; the first write creates it */
};

/* One line of a listing. */
struct corpus_entry {
    char id[9];
    enum failure_kind kind;
    char *summary;
    char *program; /* the target's path */
    char *file;    /* of the failing thread's own frame, or NULL */
    uint32_t line;
    uint32_t slowdowns;
    uint32_t tried, reproduced;
    uint64_t times_found;
    int64_t first_found_s, last_found_s; /* Unix time */
    char *ignored_for; /* NULL unless it is ignored; then the reason, which may be empty */
};

typedef VEC(struct finding) finding_list;

/* What a corpus says of an id. */
struct corpus_standing {
    bool is_stored;
    char *ignored_for; /* as in an entry; the caller frees it */
};

enum corpus_import {
    CORPUS_IMPORT_ADDED,
    CORPUS_IMPORT_SAME,    /* it was there already */
    CORPUS_IMPORT_REFUSED, /* another form of it is there, and nothing has changed */
};

typedef VEC(struct corpus_entry) corpus_listing;

/* `path` is always a plain file name, even ":memory:". Opening and reading write nothing, except to
 * roll back the half-done commit of a writer that was killed: until then nobody can read. */
MUST_USE struct corpus *corpus_open(const char *path, enum corpus_access access, struct error *err);
/* Accepts NULL. Nothing is pending, so closing cannot fail. */
void corpus_close(struct corpus *corpus);
/* For AUTO(corpus_cleanup). */
void corpus_cleanup(struct corpus **corpus);

/* Stores the finding and makes it the latest. One id has one row: the stored finding stays only if
 * it has fewer slowdowns, replays no worse, and is for the very same build and command. */
MUST_USE bool corpus_add_finding(struct corpus *corpus, const struct finding *finding,
                                 struct error *err);
/* `id` is an id or a unique prefix of one; NULL means the latest. No match is an error.
 * `finding` is overwritten, and left zeroed on failure. */
MUST_USE bool corpus_load_finding(struct corpus *corpus, const char *id, struct finding *finding,
                                  struct error *err);
/* Stores findings from elsewhere, all or none, and makes each the latest in turn. That does not
 * count as finding one again, and never replaces a stored one. `outcomes` gets an item for each. */
MUST_USE bool corpus_import_findings(struct corpus *corpus, const finding_list *findings,
                                     enum corpus_import *outcomes, struct error *err);
/* All of them, oldest first. `findings` is overwritten, and left empty on failure. */
MUST_USE bool corpus_load_findings(struct corpus *corpus, finding_list *findings,
                                   struct error *err);
/* The same for the `most` latest in programs with this base name, latest first, less any that
 * cannot be read. */
MUST_USE bool corpus_load_findings_in(struct corpus *corpus, const char *program_name, size_t most,
                                      finding_list *findings, struct error *err);
void corpus_findings_free(finding_list *findings);
/* Oldest first, so the latest is last. `listing` is overwritten, and left empty on failure. */
MUST_USE bool corpus_list_findings(struct corpus *corpus, corpus_listing *listing,
                                   struct error *err);
void corpus_listing_free(corpus_listing *listing);

/* `id` is a whole id, stored or not. `standing` is overwritten. */
MUST_USE bool corpus_look_up(struct corpus *corpus, const char *id,
                             struct corpus_standing *standing, struct error *err);
void corpus_standing_free(struct corpus_standing *standing);
/* `id` is a whole id. `reason` may be empty; NULL stops ignoring it. */
MUST_USE bool corpus_ignore(struct corpus *corpus, const char *id, const char *reason,
                            struct error *err);

/* What a corpus holds after a merge, and how much of that is new. */
struct corpus_merger {
    uint64_t findings, new_findings;
    uint64_t schedules, new_schedules;
};

/* Adds all but the jobs of the corpora at `paths`, in one transaction, and only if all of them can
 * be read whole. The result depends neither on their order, nor on how merges are grouped or
 * repeated. */
MUST_USE bool corpus_merge(struct corpus *corpus, const char *const *paths, size_t count,
                           struct corpus_merger *result, struct error *err);
