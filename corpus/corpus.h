/* The corpus is one SQLite file that holds findings, and the schedules worth starting from next
 * time. Every write is one durable transaction, and any number of processes may share the file.
 * People pass corpora around, so what is read from one is checked like any other input, and its
 * strings may hold any bytes. A file that is not a corpus is never changed.
 *
 * A handle may move between threads but serves one at a time. Errors name the file. */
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
/* Oldest first, so the latest is last. `listing` is overwritten, and left empty on failure. */
MUST_USE bool corpus_list_findings(struct corpus *corpus, corpus_listing *listing,
                                   struct error *err);
void corpus_listing_free(corpus_listing *listing);

/* The schedules kept for `target_key`, in the order given to corpus_replace_schedules().
 * `schedules` is overwritten, and left empty on failure. */
MUST_USE bool corpus_load_schedules(struct corpus *corpus, const char *target_key,
                                    schedule_list *schedules, struct error *err);
/* An empty list does not create the file. */
MUST_USE bool corpus_replace_schedules(struct corpus *corpus, const char *target_key,
                                       const schedule_list *schedules, struct error *err);
