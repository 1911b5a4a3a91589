/* Private to corpus/: the `schedules` table. A key's rows are a set of documents. Each has a stamp,
 * and when there are too many, those with the lowest go. */
#pragma once

#include "corpus/transaction.h"

/* A row from schema 1 has only its place. */
#define KEPT_STAMP "coalesce(schedules.stamp_us, -position)"

struct kept_row {
    char *document;
    int64_t stamp_us;
};

typedef VEC(struct kept_row) kept_rows;

/* Appends the key's rows, highest stamp first. */
MUST_USE bool kept_schedules_select(struct transaction *t, const char *target_key, kept_rows *rows,
                                    struct error *err);
/* Adds `rows` to the key's own, and keeps the `most` highest. */
MUST_USE bool kept_schedules_add(struct transaction *t, const char *target_key,
                                 const kept_rows *rows, size_t most, struct error *err);
/* A row_visitor that appends a row of document and stamp to a kept_rows. */
bool kept_rows_append(const struct corpus *corpus, sqlite3_stmt *row, void *rows,
                      struct error *err);
void kept_rows_free(kept_rows *rows);
