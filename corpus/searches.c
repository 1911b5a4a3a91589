#include "corpus/searches.h"

#include "corpus/kept_schedules.h"
#include "schedules/schedule_json.h"

/* Each statement takes as many of these as it needs: ?1 to ?4. */
static sqlite3_stmt *prepare_for(struct transaction *t, const char *sql,
                                 const struct search_name *name, struct error *err)
{
    const char *values[] = { name->key, name->family, name->shard, name->build };
    sqlite3_stmt *statement = transaction_prepare(t, sql, err);
    for (int i = 0;
         statement && i < MIN((int)COUNT_OF(values), sqlite3_bind_parameter_count(statement)); i++)
        transaction_bind_text(statement, i + 1, values[i]);
    return statement;
}

static bool read_progress(const struct corpus *corpus, sqlite3_stmt *row, void *context,
                          struct error *err)
{
    (void)corpus, (void)err;
    struct search_record *record = context;
    record->rounds = MAX(record->rounds, transaction_column_count(row, 0));
    if (!sqlite3_column_int(row, 1))
        return true;
    record->runs = transaction_column_count(row, 2);
    record->time_ns = transaction_column_count(row, 3);
    const void *tried = sqlite3_column_blob(row, 4);
    size_t count = (size_t)sqlite3_column_bytes(row, 4) / sizeof *record->tried.items;
    VEC_RESERVE(&record->tried, count);
    record->tried.len = count;
    if (count)
        memcpy(record->tried.items, tried, count * sizeof *record->tried.items);
    return true;
}

static bool select_progress(struct transaction *t, const struct search_name *name,
                            struct search_record *record, struct error *err)
{
    static const char sql[] = "SELECT rounds, build = ?4, runs, time_ns, tried FROM searches"
                              " WHERE family = ?2 AND shard = ?3 ORDER BY stamp_us, target_key";
    AUTO_STATEMENT sqlite3_stmt *query = prepare_for(t, sql, name, err);
    return query && transaction_each_row(t, query, read_progress, record, err);
}

static bool select_relatives(struct transaction *t, const struct search_name *name, kept_rows *rows,
                             struct error *err)
{
    /* By place first, so that each shard gives its best. */
    static const char sql[] = "SELECT document, 0 FROM searches JOIN schedules USING (target_key)"
                              " WHERE family = ?2 AND target_key != ?1 AND position < ?3"
                              " ORDER BY position, searches.stamp_us DESC, target_key LIMIT ?3";
    AUTO_STATEMENT sqlite3_stmt *query = prepare_for(t, sql, name, err);
    if (!query)
        return false;
    transaction_bind_count(query, 3, SEARCH_SCHEDULES_KEPT / 2);
    return transaction_each_row(t, query, kept_rows_append, rows, err);
}

static bool parse_rows(const struct corpus *corpus, const kept_rows *rows, size_t most,
                       schedule_list *schedules, struct error *err)
{
    for (size_t i = 0; i < MIN(rows->len, most); i++) {
        const char *document = rows->items[i].document;
        if (!schedule_from_text(document, strlen(document),
                                VEC_PUSH(schedules, (struct schedule){ 0 }), err))
            return fail_while(err, "corpus %s", corpus->name);
    }
    return true;
}

static bool select_record(struct transaction *t, const struct search_name *name,
                          struct search_record *record, struct error *err)
{
    AUTO(kept_rows_free) kept_rows own = { 0 };
    AUTO(kept_rows_free) kept_rows others = { 0 };
    return select_progress(t, name, record, err) &&
           kept_schedules_select(t, name->key, &own, err) &&
           select_relatives(t, name, &others, err) &&
           parse_rows(t->corpus, &own, SEARCH_SCHEDULES_KEPT - others.len, &record->schedules,
                      err) &&
           parse_rows(t->corpus, &others, others.len, &record->schedules, err);
}

bool corpus_load_search(struct corpus *corpus, const struct search_name *name,
                        struct search_record *record, struct error *err)
{
    *record = (struct search_record){ 0 };
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (transaction_begin_read(&t, corpus, err) &&
        (t.is_empty || select_record(&t, name, record, err)))
        return true;
    search_record_free(record);
    return false;
}

/* Fails on a schedule that could not be read back. */
static bool write_documents(const schedule_list *schedules, int64_t stamp_us, kept_rows *rows,
                            struct error *err)
{
    VEC_EACH(schedule, schedules) {
        json_auto_t *json = schedule_to_json(schedule);
        AUTO(schedule_free) struct schedule read_back = { 0 };
        if (!schedule_from_json(json, &read_back, err))
            return false;
        VEC_PUSH(rows, (struct kept_row){ json_to_text(json), stamp_us-- });
    }
    return true;
}

static bool write_progress(struct transaction *t, const struct search_name *name,
                           const struct search_record *record, uint64_t new_runs,
                           uint64_t new_time_ns, struct error *err)
{
    static const char sql[] =
        "INSERT INTO searches (target_key, family, shard, build, rounds, runs, time_ns, tried,"
        " stamp_us) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
        " ON CONFLICT (target_key) DO UPDATE SET family = ?2, shard = ?3, build = ?4,"
        " rounds = max(?5, rounds), runs = max(?6, (build = ?4) * runs + ?10),"
        " time_ns = max(?7, (build = ?4) * time_ns + ?11), tried = ?8,"
        " stamp_us = max(?9, stamp_us + 1)";
    AUTO_STATEMENT sqlite3_stmt *upsert = prepare_for(t, sql, name, err);
    if (!upsert)
        return false;
    transaction_bind_count(upsert, 5, record->rounds);
    transaction_bind_count(upsert, 6, record->runs);
    transaction_bind_count(upsert, 7, record->time_ns);
    sqlite3_bind_blob64(upsert, 8, record->tried.items ?: (const void *)"",
                        record->tried.len * sizeof *record->tried.items, SQLITE_STATIC);
    sqlite3_bind_int64(upsert, 9, transaction_now_us());
    transaction_bind_count(upsert, 10, new_runs);
    transaction_bind_count(upsert, 11, new_time_ns);
    return transaction_run(t, upsert, err);
}

/* The search has had them as seeds, and keeps anew those that still add coverage. */
static bool forget_other_build(struct transaction *t, const struct search_name *name,
                               struct error *err)
{
    static const char sql[] = "DELETE FROM schedules WHERE target_key = ?1 AND"
                              " (SELECT build FROM searches WHERE target_key = ?1) != ?4";
    AUTO_STATEMENT sqlite3_stmt *removal = prepare_for(t, sql, name, err);
    return removal && transaction_run(t, removal, err);
}

static bool forget_oldest(struct transaction *t, const struct search_name *name, struct error *err)
{
#define OLDEST                                                                                  \
    " WHERE target_key != ?1 AND target_key IN (SELECT * FROM (SELECT target_key FROM searches" \
    " WHERE family = ?2 AND shard = ?3 ORDER BY stamp_us DESC LIMIT -1 OFFSET ?4) UNION ALL"    \
    " SELECT * FROM (SELECT target_key FROM searches ORDER BY stamp_us DESC LIMIT -1 OFFSET ?5))"
    static const char *const sql[] = { "DELETE FROM schedules" OLDEST,
                                       "DELETE FROM searches" OLDEST };
    for (size_t i = 0; i < COUNT_OF(sql); i++) {
        AUTO_STATEMENT sqlite3_stmt *removal = prepare_for(t, sql[i], name, err);
        if (!removal)
            return false;
        transaction_bind_count(removal, 4, SEARCHES_KEPT_OF_A_SHARD);
        transaction_bind_count(removal, 5, SEARCHES_KEPT);
        if (!transaction_run(t, removal, err))
            return false;
    }
    return true;
}

bool corpus_save_search(struct corpus *corpus, const struct search_name *name,
                        const struct search_record *record, uint64_t new_runs, uint64_t new_time_ns,
                        struct error *err)
{
    AUTO(kept_rows_free) kept_rows rows = { 0 };
    if (!write_documents(&record->schedules, transaction_now_us(), &rows, err))
        return fail_while(err, "cannot store schedules in %s", corpus->name);
    AUTO_TRANSACTION struct transaction t = { 0 };
    return transaction_begin_write(&t, corpus, err) &&
           (!rows.len || forget_other_build(&t, name, err)) &&
           write_progress(&t, name, record, new_runs, new_time_ns, err) &&
           kept_schedules_add(&t, name->key, &rows, SEARCH_SCHEDULES_KEPT, err) &&
           forget_oldest(&t, name, err) && transaction_commit(&t, err);
}

void search_record_free(struct search_record *record)
{
    VEC_FREE(&record->tried);
    schedule_list_free(&record->schedules);
    *record = (struct search_record){ 0 };
}
