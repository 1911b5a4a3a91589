/* The `findings` table. */
#include <ctype.h>
#include <time.h>

#include "corpus/transaction.h"
#include "schedules/base/excerpt.h"
#include "schedules/finding_json.h"
#include "schedules/target_json.h"

/* The row's columns are id and document. */
static bool parse_row(const struct corpus *corpus, sqlite3_stmt *row, struct finding *finding,
                      struct error *err)
{
    struct excerpt id = excerpt_of(transaction_column_text(row, 0));
    const char *document = transaction_column_text(row, 1);
    if (!finding_from_text(document, (size_t)sqlite3_column_bytes(row, 1), finding, err))
        return fail_while(err, "corpus %s: finding %s", corpus->name, id.text);
    if (strcmp(finding->id, id.text) == 0)
        return true;
    finding_free(finding);
    return fail(err, "corpus %s is damaged: finding %s has another's id", corpus->name, id.text);
}

/* `*found` is false if no id starts with `prefix`. NULL asks for the latest. */
static bool select_finding(struct transaction *t, const char *prefix, struct finding *finding,
                           bool *found, struct error *err)
{
    /* 'g' follows every hex digit. */
    const char *sql = prefix ? "SELECT id, document FROM findings WHERE id >= ?1 AND id < ?1 || 'g'"
                             : "SELECT id, document FROM findings ORDER BY sequence DESC LIMIT 1";
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(t, sql, err);
    if (!query)
        return false;
    if (prefix)
        sqlite3_bind_text(query, 1, prefix, -1, SQLITE_STATIC);
    int result = sqlite3_step(query);
    *found = result == SQLITE_ROW;
    if (!*found)
        return result == SQLITE_DONE || transaction_fail(t, err);
    if (!parse_row(t->corpus, query, finding, err))
        return false;
    result = sqlite3_step(query);
    if (result == SQLITE_DONE)
        return true;
    if (result == SQLITE_ROW)
        error_set(err, "more than one finding in corpus %s starts with %s: %s and %s",
                  t->corpus->name, prefix ? prefix : "", finding->id,
                  excerpt_of(transaction_column_text(query, 0)).text);
    else
        transaction_fail(t, err);
    finding_free(finding);
    return false;
}

bool corpus_load_finding(struct corpus *corpus, const char *id, struct finding *finding,
                         struct error *err)
{
    *finding = (struct finding){ 0 };
    AUTO_FREE char *prefix = must_strdup(id);
    for (char *at = prefix; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (id && !json_is_hex(prefix, sizeof finding->id - 1))
        return fail(err, "\"%s\" is not a finding's id, which is up to eight hex digits",
                    excerpt_of(id).text);
    AUTO_TRANSACTION struct transaction t = { 0 };
    bool found = false;
    if (!transaction_begin_read(&t, corpus, err) ||
        (!t.is_empty && !select_finding(&t, prefix, finding, &found, err)))
        return false;
    if (found)
        return true;
    if (id)
        return fail(err, "corpus %s has no finding %s", corpus->name, id);
    return fail(err, "corpus %s has no findings", corpus->name);
}

static bool has_module(const module_table *modules, const char *identity)
{
    VEC_EACH(module, modules)
        if (strcmp(module->identity, identity) == 0)
            return true;
    return false;
}

/* A schedule lists only the modules that it has sites in. Unless the program is among them, it may
 * have been rebuilt without a trace here. */
static bool is_same_build(const struct finding *stored, const struct finding *fresh)
{
    const char *program = strrchr(stored->target.path, '/') + 1;
    bool has_program = false;
    VEC_EACH(module, &stored->schedule.modules) {
        if (!has_module(&fresh->schedule.modules, module->identity))
            return false;
        has_program |= strcmp(module->name, program) == 0;
    }
    return has_program && stored->schedule.modules.len == fresh->schedule.modules.len &&
           stored->signature == fresh->signature &&
           stored->schedule.setting.cpu_features == fresh->schedule.setting.cpu_features;
}

static double replay_rate(const struct finding *finding)
{
    return finding->tried ? (double)finding->reproduced / finding->tried : 0;
}

static bool is_worth_keeping(const struct finding *stored, const struct finding *fresh)
{
    json_auto_t *stored_target = target_to_json(&stored->target);
    json_auto_t *fresh_target = target_to_json(&fresh->target);
    return stored->schedule.plan.slowdowns.len < fresh->schedule.plan.slowdowns.len &&
           replay_rate(stored) >= replay_rate(fresh) && is_same_build(stored, fresh) &&
           json_equal(stored_target, fresh_target);
}

static void bind_bytes(sqlite3_stmt *statement, int index, const char *bytes)
{
    if (bytes)
        sqlite3_bind_blob64(statement, index, bytes, strlen(bytes), SQLITE_STATIC);
}

static bool write_row(struct transaction *t, const struct finding *finding, struct error *err)
{
    /* A replaced row gets a new, highest `sequence`. */
    static const char sql[] =
        "INSERT OR REPLACE INTO findings (id, kind, summary, program, file, line, slowdowns, tried,"
        " reproduced, last_found_s, document, first_found_s, times_found)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,"
        " coalesce((SELECT first_found_s FROM findings WHERE id = ?1), ?10),"
        " coalesce((SELECT times_found FROM findings WHERE id = ?1), 0) + 1)";
    json_auto_t *json = finding_to_json(finding);
    AUTO_FREE char *document = json_to_text(json);
    AUTO_STATEMENT sqlite3_stmt *insert = transaction_prepare(t, sql, err);
    if (!insert)
        return false;
    const struct frame *frame =
        finding->threads.len ? call_stack_own_frame(&finding->threads.items[0].stack) : NULL;
    sqlite3_bind_text(insert, 1, finding->id, -1, SQLITE_STATIC);
    sqlite3_bind_text(insert, 2, failure_kind_name(finding->kind), -1, SQLITE_STATIC);
    sqlite3_bind_text(insert, 3, finding->summary, -1, SQLITE_STATIC);
    bind_bytes(insert, 4, finding->target.path);
    bind_bytes(insert, 5, frame ? frame->file : NULL);
    sqlite3_bind_int64(insert, 6, frame ? frame->line : 0);
    sqlite3_bind_int64(insert, 7, (sqlite3_int64)finding->schedule.plan.slowdowns.len);
    sqlite3_bind_int64(insert, 8, finding->tried);
    sqlite3_bind_int64(insert, 9, finding->reproduced);
    sqlite3_bind_int64(insert, 10, time(NULL));
    /* Only this value can be too long: it contains the others. */
    if (sqlite3_bind_text(insert, 11, document, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_step(insert) != SQLITE_DONE)
        return transaction_fail(t, err);
    return true;
}

bool corpus_add_finding(struct corpus *corpus, const struct finding *finding, struct error *err)
{
    /* Store only what can be read back. */
    json_auto_t *json = finding_to_json(finding);
    AUTO(finding_free) struct finding fresh = { 0 };
    if (!finding_from_json(json, &fresh, err))
        return fail_while(err, "cannot store finding %s in %s", finding->id, corpus->name);

    AUTO_TRANSACTION struct transaction t = { 0 };
    if (!transaction_begin_write(&t, corpus, err))
        return false;
    /* A stored finding that cannot be read is simply replaced. */
    AUTO(finding_free) struct finding stored = { 0 };
    struct error ignored;
    bool found = false;
    bool keep = select_finding(&t, fresh.id, &stored, &found, &ignored) && found &&
                is_worth_keeping(&stored, &fresh);
    return write_row(&t, keep ? &stored : &fresh, err) && transaction_commit(&t, err);
}

static uint32_t column_u32(sqlite3_stmt *row, int column)
{
    sqlite3_int64 value = sqlite3_column_int64(row, column);
    return value < 0 ? 0 : (uint32_t)MIN(value, UINT32_MAX);
}

static bool add_entry(const struct corpus *corpus, sqlite3_stmt *row, corpus_listing *listing,
                      struct error *err)
{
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
    };
    memcpy(entry.id, id, sizeof entry.id);
    VEC_PUSH(listing, entry);
    return true;
}

static bool select_entries(struct transaction *t, corpus_listing *listing, struct error *err)
{
    static const char sql[] =
        "SELECT id, kind, summary, program, file, line, slowdowns, tried, reproduced, times_found,"
        " first_found_s, last_found_s FROM findings ORDER BY sequence";
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(t, sql, err);
    if (!query)
        return false;
    int result = 0;
    while ((result = sqlite3_step(query)) == SQLITE_ROW)
        if (!add_entry(t->corpus, query, listing, err))
            return false;
    return result == SQLITE_DONE || transaction_fail(t, err);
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
    }
    VEC_FREE(listing);
}
