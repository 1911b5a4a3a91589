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

/* A file of an earlier version reads like one of this version. */
MUST_USE bool transaction_begin_read(struct transaction *t, const struct corpus *corpus,
                                     struct error *err);
/* Creates the file, and creates or migrates its tables, if need be. */
MUST_USE bool transaction_begin_write(struct transaction *t, const struct corpus *corpus,
                                      struct error *err);
/* An empty corpus in memory, which goes with the transaction. `corpus` only names it in errors. */
MUST_USE bool transaction_begin_scratch(struct transaction *t, const struct corpus *corpus,
                                        struct error *err);
/* On success the changes are on disk. */
MUST_USE bool transaction_commit(struct transaction *t, struct error *err);
/* Undoes what was not committed. Statements must be finalised first. */
void transaction_end(struct transaction *t);

MUST_USE sqlite3_stmt *transaction_prepare(struct transaction *t, const char *sql,
                                           struct error *err);
void transaction_cleanup_statement(sqlite3_stmt **statement);
/* Any number of statements, with no parameters. */
MUST_USE bool transaction_execute(struct transaction *t, const char *sql, struct error *err);
/* These two leave the statement ready to be used again. The first is for one that gives no rows. */
MUST_USE bool transaction_run(struct transaction *t, sqlite3_stmt *statement, struct error *err);
typedef bool row_visitor(const struct corpus *corpus, sqlite3_stmt *row, void *context,
                         struct error *err);
MUST_USE bool transaction_each_row(struct transaction *t, sqlite3_stmt *query, row_visitor *visit,
                                   void *context, struct error *err);
/* Puts SQLite's latest error into words, and returns false. */
bool transaction_fail(const struct transaction *t, struct error *err);

/* Never NULL: SQL's NULL reads as "". Valid until the statement moves on. */
const char *transaction_column_text(sqlite3_stmt *statement, int column);
/* A negative number reads as 0. */
uint64_t transaction_column_count(sqlite3_stmt *statement, int column);
/* The strings are lent until the statement has run. NULL is SQL's NULL. */
void transaction_bind_text(sqlite3_stmt *statement, int index, const char *text);
void transaction_bind_bytes(sqlite3_stmt *statement, int index, const char *bytes);
void transaction_bind_count(sqlite3_stmt *statement, int index, uint64_t count);

/* Unix time, for the stamps by which a merge tells the later of two rows. A row's new stamp must
 * also be above its old one, whatever the clock says. */
int64_t transaction_now_us(void);
