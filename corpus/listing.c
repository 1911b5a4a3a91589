/* Listing findings without reading their documents. */
#include "corpus/transaction.h"
#include "schedules/base/excerpt.h"

static uint32_t column_u32(sqlite3_stmt *row, int column)
{
    uint64_t value = transaction_column_count(row, column);
    return (uint32_t)MIN(value, UINT32_MAX);
}

static bool add_entry(const struct corpus *corpus, sqlite3_stmt *row, void *list, struct error *err)
{
    corpus_listing *listing = list;
    const char *id = transaction_column_text(row, 0);
    enum failure_kind kind = failure_kind_named(transaction_column_text(row, 1));
    if (!finding_id_is_valid(id) || kind == FAILURE_NONE)
        return fail(err, "corpus %s is damaged: finding \"%s\" has a bad id or kind", corpus->name,
                    excerpt_of(id).text);
    struct corpus_entry entry = {
        .kind = kind,
        .summary = must_strdup(transaction_column_text(row, 2)),
        .program = must_strdup(transaction_column_text(row, 3)),
        .file = must_strdup((const char *)sqlite3_column_text(row, 4)),
        .line = column_u32(row, 5),
        .slowdowns = column_u32(row, 6),
        .tried = column_u32(row, 7),
        .reproduced = column_u32(row, 8),
        .times_found = column_u32(row, 9),
        /* 32 bits reach the year 2106, and gmtime() accepts them all. */
        .first_found_s = column_u32(row, 10),
        .last_found_s = column_u32(row, 11),
        .ignored_for =
            sqlite3_column_int(row, 12) ? must_strdup(transaction_column_text(row, 13)) : NULL,
    };
    memcpy(entry.id, id, sizeof entry.id);
    VEC_PUSH(listing, entry);
    return true;
}

static bool select_entries(struct transaction *t, corpus_listing *listing, struct error *err)
{
    static const char sql[] =
        "SELECT id, kind, summary, program, file, line, slowdowns, tried, reproduced, times_found,"
        " first_found_s, last_found_s, is_ignored, reason"
        " FROM findings LEFT JOIN ignored USING (id) ORDER BY sequence";
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(t, sql, err);
    return query && transaction_each_row(t, query, add_entry, listing, err);
}

bool corpus_list_findings(struct corpus *corpus, corpus_listing *listing, struct error *err)
{
    *listing = (corpus_listing){ 0 };
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (transaction_begin_read(&t, corpus, err) && (t.is_empty || select_entries(&t, listing, err)))
        return true;
    corpus_listing_free(listing);
    return false;
}

void corpus_listing_free(corpus_listing *listing)
{
    VEC_EACH(entry, listing) {
        free(entry->summary);
        free(entry->program);
        free(entry->file);
        free(entry->ignored_for);
    }
    VEC_FREE(listing);
}
