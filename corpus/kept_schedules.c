#include "corpus/kept_schedules.h"

bool kept_rows_append(const struct corpus *corpus, sqlite3_stmt *row, void *rows, struct error *err)
{
    const char *document = transaction_column_text(row, 0);
    if (strlen(document) != (size_t)sqlite3_column_bytes(row, 0))
        return fail(err, "corpus %s is damaged: a schedule holds a NUL", corpus->name);
    VEC_PUSH((kept_rows *)rows,
             (struct kept_row){ must_strdup(document), sqlite3_column_int64(row, 1) });
    return true;
}

void kept_rows_free(kept_rows *rows)
{
    VEC_EACH(row, rows)
        free(row->document);
    VEC_FREE(rows);
}

bool kept_schedules_select(struct transaction *t, const char *target_key, kept_rows *rows,
                           struct error *err)
{
    static const char sql[] =
        "SELECT document, " KEPT_STAMP " FROM schedules WHERE target_key = ? ORDER BY position";
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(t, sql, err);
    if (!query)
        return false;
    transaction_bind_text(query, 1, target_key);
    return transaction_each_row(t, query, kept_rows_append, rows, err);
}

static int compare_documents(const void *left, const void *right)
{
    const struct kept_row *a = left, *b = right;
    return strcmp(a->document, b->document) ?: COMPARE(b->stamp_us, a->stamp_us);
}

static int compare_stamps(const void *left, const void *right)
{
    const struct kept_row *a = left, *b = right;
    return COMPARE(b->stamp_us, a->stamp_us) ?: strcmp(a->document, b->document);
}

/* `rows` borrow their documents. */
static void choose_rows(kept_rows *rows, size_t most)
{
    size_t distinct = 0;
    VEC_SORT(rows, compare_documents);
    VEC_EACH(row, rows)
        if (!distinct || strcmp(rows->items[distinct - 1].document, row->document) != 0)
            rows->items[distinct++] = *row;
    rows->len = distinct;
    VEC_SORT(rows, compare_stamps);
    rows->len = MIN(rows->len, most);
}

static bool are_equal(const kept_rows *a, const kept_rows *b)
{
    for (size_t i = 0; i < MIN(a->len, b->len); i++)
        if (compare_stamps(&a->items[i], &b->items[i]) != 0)
            return false;
    return a->len == b->len;
}

static bool replace_rows(struct transaction *t, const char *target_key, const kept_rows *rows,
                         struct error *err)
{
    static const char sql[] =
        "INSERT INTO schedules (target_key, position, document, stamp_us) VALUES (?, ?, ?, ?)";
    AUTO_STATEMENT sqlite3_stmt *removal =
        transaction_prepare(t, "DELETE FROM schedules WHERE target_key = ?", err);
    AUTO_STATEMENT sqlite3_stmt *insert = removal ? transaction_prepare(t, sql, err) : NULL;
    if (!insert)
        return false;
    transaction_bind_text(removal, 1, target_key);
    transaction_bind_text(insert, 1, target_key);
    if (!transaction_run(t, removal, err))
        return false;
    for (size_t i = 0; i < rows->len; i++) {
        transaction_bind_count(insert, 2, i);
        transaction_bind_text(insert, 3, rows->items[i].document);
        sqlite3_bind_int64(insert, 4, rows->items[i].stamp_us);
        if (!transaction_run(t, insert, err))
            return false;
    }
    return true;
}

bool kept_schedules_add(struct transaction *t, const char *target_key, const kept_rows *rows,
                        size_t most, struct error *err)
{
    AUTO(kept_rows_free) kept_rows stored = { 0 };
    AUTO_VEC kept_rows chosen = { 0 };
    if (!kept_schedules_select(t, target_key, &stored, err))
        return false;
    VEC_ASSIGN(&chosen, rows);
    VEC_EACH(row, &stored)
        VEC_PUSH(&chosen, *row);
    choose_rows(&chosen, most);
    return are_equal(&chosen, &stored) || replace_rows(t, target_key, &chosen, err);
}
