/* Private to corpus/. Each operation opens the file, checks it, runs one transaction and closes it.
 * So no descriptor or lock is held in between, when targets are forked, and it does not matter if
 * the file is created, replaced or deleted during a long search. The journal is a rollback journal,
 * which exists only during a write. */
#pragma once

#include <sqlite3.h>

#include "corpus/corpus.h"

struct corpus {
    char *name; /* as the user gave it, for errors */
    char *path; /* absolute, which also keeps SQLite from reading it as ":memory:" or a URI */
    enum corpus_access access;
};

struct transaction {
    const struct corpus *corpus;
    sqlite3 *db;
    bool is_empty; /* when reading: there are no tables yet, so run no statement */
};

#define AUTO_TRANSACTION AUTO(transaction_end)
#define AUTO_STATEMENT AUTO(transaction_cleanup_statement)

MUST_USE bool transaction_begin_read(struct transaction *t, const struct corpus *corpus,
                                     struct error *err);
/* Creates the file and its tables if need be. */
MUST_USE bool transaction_begin_write(struct transaction *t, const struct corpus *corpus,
                                      struct error *err);
/* On success the changes are on disk. */
MUST_USE bool transaction_commit(struct transaction *t, struct error *err);
/* Undoes what was not committed. Statements must be finalised first. */
void transaction_end(struct transaction *t);

MUST_USE sqlite3_stmt *transaction_prepare(struct transaction *t, const char *sql,
                                           struct error *err);
void transaction_cleanup_statement(sqlite3_stmt **statement);
/* Puts SQLite's latest error into words, and returns false. */
bool transaction_fail(const struct transaction *t, struct error *err);

/* Never NULL: SQL's NULL reads as "". Valid until the statement moves on. */
const char *transaction_column_text(sqlite3_stmt *statement, int column);
