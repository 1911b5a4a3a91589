#include "corpus/findings.h"

#include <ctype.h>

#include "schedules/base/excerpt.h"
#include "schedules/finding_json.h"
#include "schedules/schedule_json.h"
#include "schedules/target_json.h"

/* Above every other, so that stamps are in the order of `sequence`. */
#define NEXT_STAMP(now)                                                                         \
    "max(" now ", coalesce((SELECT " FINDINGS_STAMP " + 1 FROM findings ORDER BY sequence DESC" \
    " LIMIT 1), 0))"

bool findings_parse_row(const struct corpus *corpus, sqlite3_stmt *row, struct finding *finding,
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
    if (!findings_parse_row(t->corpus, query, finding, err))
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

static bool has_same_target(const struct finding *stored, const struct finding *fresh)
{
    json_auto_t *stored_target = target_to_json(&stored->target);
    json_auto_t *fresh_target = target_to_json(&fresh->target);
    return json_equal(stored_target, fresh_target);
}

static bool is_worth_keeping(const struct finding *stored, const struct finding *fresh)
{
    return stored->schedule.plan.slowdowns.len < fresh->schedule.plan.slowdowns.len &&
           finding_replay_rate(stored) >= finding_replay_rate(fresh) &&
           is_same_build(stored, fresh) && has_same_target(stored, fresh);
}

static bool write_row(struct transaction *t, const struct finding *finding, struct error *err)
{
    /* A replaced row gets a new, highest `sequence`. */
    static const char sql[] =
        "INSERT OR REPLACE INTO findings (id, kind, summary, program, file, line, slowdowns, tried,"
        " reproduced, last_found_s, document, first_found_s, times_found, stamp_us)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10 / 1000000, ?11,"
        " coalesce((SELECT first_found_s FROM findings WHERE id = ?1), ?10 / 1000000),"
        " coalesce((SELECT times_found FROM findings WHERE id = ?1), 0) + 1, " NEXT_STAMP(
            "?10") ")";
    json_auto_t *json = finding_to_json(finding);
    AUTO_FREE char *document = json_to_text(json);
    AUTO_STATEMENT sqlite3_stmt *insert = transaction_prepare(t, sql, err);
    if (!insert)
        return false;
    const struct frame *frame = finding_own_frame(finding);
    sqlite3_bind_text(insert, 1, finding->id, -1, SQLITE_STATIC);
    sqlite3_bind_text(insert, 2, failure_kind_name(finding->kind), -1, SQLITE_STATIC);
    sqlite3_bind_text(insert, 3, finding->summary, -1, SQLITE_STATIC);
    transaction_bind_bytes(insert, 4, finding->target.path);
    transaction_bind_bytes(insert, 5, frame ? frame->file : NULL);
    sqlite3_bind_int64(insert, 6, frame ? frame->line : 0);
    sqlite3_bind_int64(insert, 7, (sqlite3_int64)finding->schedule.plan.slowdowns.len);
    sqlite3_bind_int64(insert, 8, finding->tried);
    sqlite3_bind_int64(insert, 9, finding->reproduced);
    sqlite3_bind_int64(insert, 10, transaction_now_us());
    /* Only this value can be too long: it contains the others. */
    if (sqlite3_bind_text(insert, 11, document, -1, SQLITE_STATIC) != SQLITE_OK ||
        sqlite3_step(insert) != SQLITE_DONE)
        return transaction_fail(t, err);
    return true;
}

/* Only what can be read back is stored. */
static bool read_back(const struct corpus *corpus, const struct finding *finding,
                      struct finding *copy, struct error *err)
{
    return finding_copy(copy, finding, err) ||
           fail_while(err, "cannot store finding %s in %s", finding->id, corpus->name);
}

/* A stored finding that cannot be read counts as missing, and so is simply replaced. */
static bool has_stored(struct transaction *t, const char *id, struct finding *stored)
{
    struct error ignored;
    bool found = false;
    return select_finding(t, id, stored, &found, &ignored) && found;
}

bool corpus_add_finding(struct corpus *corpus, const struct finding *finding, struct error *err)
{
    AUTO(finding_free) struct finding fresh = { 0 };
    AUTO(finding_free) struct finding stored = { 0 };
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (!read_back(corpus, finding, &fresh, err) || !transaction_begin_write(&t, corpus, err))
        return false;
    bool keep = has_stored(&t, fresh.id, &stored) && is_worth_keeping(&stored, &fresh);
    return write_row(&t, keep ? &stored : &fresh, err) && transaction_commit(&t, err);
}

static bool make_latest(struct transaction *t, const char *id, struct error *err)
{
    static const char sql[] =
        "UPDATE findings SET sequence = (SELECT max(sequence) + 1 FROM findings),"
        " stamp_us = " NEXT_STAMP("?2") //
        " WHERE id = ?1 AND sequence < (SELECT max(sequence) FROM findings)";
    AUTO_STATEMENT sqlite3_stmt *update = transaction_prepare(t, sql, err);
    if (!update)
        return false;
    transaction_bind_text(update, 1, id);
    sqlite3_bind_int64(update, 2, transaction_now_us());
    return transaction_run(t, update, err);
}

static bool import_finding(struct transaction *t, const struct finding *finding,
                           enum corpus_import *outcome, struct error *err)
{
    AUTO(finding_free) struct finding fresh = { 0 };
    AUTO(finding_free) struct finding stored = { 0 };
    if (!read_back(t->corpus, finding, &fresh, err))
        return false;
    *outcome = CORPUS_IMPORT_ADDED;
    if (!has_stored(t, fresh.id, &stored))
        return write_row(t, &fresh, err);
    /* An exported finding may leave out what a replay does not need. */
    json_auto_t *stored_schedule = schedule_to_json(&stored.schedule);
    json_auto_t *fresh_schedule = schedule_to_json(&fresh.schedule);
    bool is_same = json_equal(stored_schedule, fresh_schedule) && has_same_target(&stored, &fresh);
    *outcome = is_same ? CORPUS_IMPORT_SAME : CORPUS_IMPORT_REFUSED;
    return !is_same || make_latest(t, fresh.id, err);
}

bool corpus_import_findings(struct corpus *corpus, const finding_list *findings,
                            enum corpus_import *outcomes, struct error *err)
{
    if (!findings->len)
        return true;
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (!transaction_begin_write(&t, corpus, err))
        return false;
    bool is_any_taken = false;
    for (size_t i = 0; i < findings->len; i++) {
        if (!import_finding(&t, &findings->items[i], &outcomes[i], err))
            return false;
        is_any_taken |= outcomes[i] != CORPUS_IMPORT_REFUSED;
    }
    /* Even an empty commit would migrate an old file. */
    return !is_any_taken || transaction_commit(&t, err);
}

static bool add_finding(const struct corpus *corpus, sqlite3_stmt *row, void *list,
                        struct error *err)
{
    finding_list *findings = list;
    struct finding finding;
    if (!findings_parse_row(corpus, row, &finding, err))
        return false;
    VEC_PUSH(findings, finding);
    return true;
}

static bool add_if_readable(const struct corpus *corpus, sqlite3_stmt *row, void *list,
                            struct error *err)
{
    (void)add_finding(corpus, row, list, err);
    return true;
}

static bool select_findings(struct transaction *t, const char *program_name, size_t most,
                            finding_list *findings, struct error *err)
{
    const char *sql =
        program_name ? "SELECT id, document FROM findings"
                       " WHERE substr(program, -length(?1)) = ?1 ORDER BY sequence DESC LIMIT ?2"
                     : "SELECT id, document FROM findings ORDER BY sequence";
    AUTO_FREE char *ending = program_name ? must_format("/%s", program_name) : NULL;
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(t, sql, err);
    if (!query)
        return false;
    if (ending) {
        transaction_bind_bytes(query, 1, ending);
        transaction_bind_count(query, 2, most);
    }
    return transaction_each_row(t, query, ending ? add_if_readable : add_finding, findings, err);
}

bool corpus_load_findings_in(struct corpus *corpus, const char *program_name, size_t most,
                             finding_list *findings, struct error *err)
{
    *findings = (finding_list){ 0 };
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (transaction_begin_read(&t, corpus, err) &&
        (t.is_empty || select_findings(&t, program_name, most, findings, err)))
        return true;
    corpus_findings_free(findings);
    return false;
}

bool corpus_load_findings(struct corpus *corpus, finding_list *findings, struct error *err)
{
    return corpus_load_findings_in(corpus, NULL, 0, findings, err);
}

void corpus_findings_free(finding_list *findings)
{
    VEC_EACH(finding, findings)
        finding_free(finding);
    VEC_FREE(findings);
}
