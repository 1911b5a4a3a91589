/* The `ignored` table. Undoing leaves a row too, so that a merge with an older copy of the corpus
 * does not silence the finding again. */
#include "corpus/transaction.h"

static bool read_standing(const struct corpus *corpus, sqlite3_stmt *row, void *context,
                          struct error *err)
{
    (void)corpus, (void)err;
    struct corpus_standing *standing = context;
    standing->is_stored = sqlite3_column_int(row, 0);
    if (sqlite3_column_type(row, 1) != SQLITE_NULL)
        standing->ignored_for = must_strdup(transaction_column_text(row, 1));
    return true;
}

bool corpus_look_up(struct corpus *corpus, const char *id, struct corpus_standing *standing,
                    struct error *err)
{
    static const char sql[] = "SELECT EXISTS (SELECT 1 FROM findings WHERE id = ?1),"
                              " (SELECT reason FROM ignored WHERE id = ?1 AND is_ignored)";
    *standing = (struct corpus_standing){ 0 };
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (!transaction_begin_read(&t, corpus, err))
        return false;
    if (t.is_empty)
        return true;
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(&t, sql, err);
    if (!query)
        return false;
    transaction_bind_text(query, 1, id);
    return transaction_each_row(&t, query, read_standing, standing, err);
}

void corpus_standing_free(struct corpus_standing *standing)
{
    free(TAKE_PTR(standing->ignored_for));
}

static bool write_row(struct transaction *t, const char *id, const char *reason, struct error *err)
{
    static const char sql[] =
        "INSERT OR REPLACE INTO ignored (id, is_ignored, reason, stamp_us) VALUES (?1, ?2, ?3,"
        " max(?4, coalesce((SELECT stamp_us + 1 FROM ignored WHERE id = ?1), 0)))";
    AUTO_STATEMENT sqlite3_stmt *insert = transaction_prepare(t, sql, err);
    if (!insert)
        return false;
    transaction_bind_text(insert, 1, id);
    sqlite3_bind_int(insert, 2, reason != NULL);
    transaction_bind_bytes(insert, 3, reason ?: "");
    sqlite3_bind_int64(insert, 4, transaction_now_us());
    return transaction_run(t, insert, err);
}

bool corpus_ignore(struct corpus *corpus, const char *id, const char *reason, struct error *err)
{
    AUTO_TRANSACTION struct transaction t = { 0 };
    return transaction_begin_write(&t, corpus, err) && write_row(&t, id, reason, err) &&
           transaction_commit(&t, err);
}
