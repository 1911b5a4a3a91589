/* The `schedules` table. */
#include "corpus/transaction.h"
#include "schedules/schedule_json.h"
#include "schedules/target.h"

static bool select_schedules(struct transaction *t, const char *target_key,
                             schedule_list *schedules, struct error *err)
{
    static const char sql[] =
        "SELECT document FROM schedules WHERE target_key = ? ORDER BY position";
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(t, sql, err);
    if (!query)
        return false;
    sqlite3_bind_text(query, 1, target_key, -1, SQLITE_STATIC);
    int result = 0;
    while ((result = sqlite3_step(query)) == SQLITE_ROW) {
        const char *document = transaction_column_text(query, 0);
        size_t len = (size_t)sqlite3_column_bytes(query, 0);
        if (!schedule_from_text(document, len, VEC_PUSH(schedules, (struct schedule){ 0 }), err))
            return fail_while(err, "corpus %s", t->corpus->name);
    }
    return result == SQLITE_DONE || transaction_fail(t, err);
}

bool corpus_load_schedules(struct corpus *corpus, const char *target_key, schedule_list *schedules,
                           struct error *err)
{
    *schedules = (schedule_list){ 0 };
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (transaction_begin_read(&t, corpus, err) &&
        (t.is_empty || select_schedules(&t, target_key, schedules, err)))
        return true;
    schedule_list_free(schedules);
    return false;
}

/* Fails on a schedule that could not be read back. */
static bool write_documents(const schedule_list *schedules, string_list *documents,
                            struct error *err)
{
    VEC_EACH(schedule, schedules) {
        json_auto_t *json = schedule_to_json(schedule);
        AUTO(schedule_free) struct schedule read_back = { 0 };
        if (!schedule_from_json(json, &read_back, err))
            return false;
        VEC_PUSH(documents, json_to_text(json));
    }
    return true;
}

static bool delete_rows(struct transaction *t, const char *target_key, struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *removal =
        transaction_prepare(t, "DELETE FROM schedules WHERE target_key = ?", err);
    if (!removal)
        return false;
    sqlite3_bind_text(removal, 1, target_key, -1, SQLITE_STATIC);
    return sqlite3_step(removal) == SQLITE_DONE || transaction_fail(t, err);
}

static bool insert_rows(struct transaction *t, const char *target_key, const string_list *documents,
                        struct error *err)
{
    static const char sql[] =
        "INSERT INTO schedules (target_key, position, document) VALUES (?, ?, ?)";
    AUTO_STATEMENT sqlite3_stmt *insert = transaction_prepare(t, sql, err);
    if (!insert)
        return false;
    sqlite3_bind_text(insert, 1, target_key, -1, SQLITE_STATIC);
    for (size_t i = 0; i < documents->len; i++) {
        sqlite3_bind_int64(insert, 2, (sqlite3_int64)i);
        if (sqlite3_bind_text(insert, 3, documents->items[i], -1, SQLITE_STATIC) != SQLITE_OK ||
            sqlite3_step(insert) != SQLITE_DONE)
            return transaction_fail(t, err);
        sqlite3_reset(insert);
    }
    return true;
}

bool corpus_replace_schedules(struct corpus *corpus, const char *target_key,
                              const schedule_list *schedules, struct error *err)
{
    AUTO(string_list_free) string_list documents = { 0 };
    if (!write_documents(schedules, &documents, err))
        return fail_while(err, "cannot store schedules in %s", corpus->name);
    if (!documents.len) {
        AUTO_TRANSACTION struct transaction look = { 0 };
        if (!transaction_begin_read(&look, corpus, err))
            return false;
        if (look.is_empty)
            return true;
    }
    AUTO_TRANSACTION struct transaction t = { 0 };
    return transaction_begin_write(&t, corpus, err) && delete_rows(&t, target_key, err) &&
           insert_rows(&t, target_key, &documents, err) && transaction_commit(&t, err);
}
