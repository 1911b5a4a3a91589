/* Merging. Every rule here is a maximum, a minimum, or the highest few of a union, under an order
 * with no ties between different rows. So neither order, grouping nor repetition can matter.
 *
 * The sources are checked and gathered in memory first, which keeps the lock on the destination
 * short, and leaves it alone if one of them is bad. */
#include "corpus/findings.h"
#include "corpus/kept_schedules.h"
#include "schedules/base/excerpt.h"
#include "schedules/schedule_json.h"

#define MAX_MERGED_SCHEDULES 1024 /* of one key */

/* Each column of `select` is a parameter of each of the statements that follow. */
struct rule {
    const char *select;
    row_visitor *check;
    const char *insert, *update;
};

struct copying {
    struct transaction *from, *to;
    bool is_checked; /* already */
    const struct rule *rule;
    sqlite3_stmt *insert, *update;
};

static bool check_finding(const struct corpus *corpus, sqlite3_stmt *row, void *context,
                          struct error *err)
{
    (void)context;
    AUTO(finding_free) struct finding finding = { 0 };
    if (!findings_parse_row(corpus, row, &finding, err))
        return false;
    return failure_kind_named(transaction_column_text(row, 3)) == finding.kind ||
           fail(err, "corpus %s is damaged: finding %s has a bad kind", corpus->name, finding.id);
}

static bool check_ignored(const struct corpus *corpus, sqlite3_stmt *row, void *context,
                          struct error *err)
{
    (void)context;
    const char *id = transaction_column_text(row, 0);
    return finding_id_is_valid(id) ||
           fail(err, "corpus %s is damaged: it ignores \"%s\", which is no id", corpus->name,
                excerpt_of(id).text);
}

#define INTEGER(expression) "CAST(" expression " AS INTEGER)"
#define FINDING_FORM \
    "document, stamp_us, kind, summary, program, file, line, slowdowns, tried, reproduced"

static const struct rule rules[] = {
    /* The form found last wins, being the likeliest to be of today's build. Counts are not added:
     * two copies of one corpus would double them. */
    { "SELECT id, document, " INTEGER(
          FINDINGS_STAMP) ", kind, summary, program, file, line,"
                          " slowdowns, tried, reproduced, " INTEGER("times_found") ", " INTEGER(
                              "first_found_s") ", " //
      INTEGER("last_found_s") " FROM findings",
      check_finding,
      "INSERT INTO findings (id, " FINDING_FORM ", times_found, first_found_s, last_found_s)"
      " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)"
      " ON CONFLICT (id) DO UPDATE SET (" FINDING_FORM
      ") = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)"
      " WHERE (?3, ?2) > (" FINDINGS_STAMP ", document)",
      "UPDATE findings SET times_found = max(times_found, ?12),"
      " first_found_s = min(first_found_s, ?13), last_found_s = max(last_found_s, ?14),"
      " stamp_us = " FINDINGS_STAMP
      " WHERE id = ?1 AND (times_found < ?12 OR first_found_s > ?13 OR last_found_s < ?14)" },
    { "SELECT id, is_ignored != 0, reason, " INTEGER("stamp_us") " FROM ignored", check_ignored,
      "INSERT INTO ignored (id, is_ignored, reason, stamp_us) VALUES (?1, ?2, ?3, ?4)"
      " ON CONFLICT (id) DO UPDATE SET (is_ignored, reason, stamp_us) = (?2, ?3, ?4)"
      " WHERE (?4, ?2, ?3) > (stamp_us, is_ignored, reason)",
      NULL },
    { "SELECT target_key, " INTEGER("rounds") ", " INTEGER(
          "stamp_us") ", build, runs, time_ns, tried,"
                      " family, shard FROM searches",
      NULL,
      "INSERT INTO searches (target_key, rounds, stamp_us, build, runs, time_ns, tried, family, "
      "shard)"
      " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (target_key) DO UPDATE"
      " SET (stamp_us, build, runs, time_ns, tried, family, shard) = (?3, ?4, ?5, ?6, ?7, ?8, ?9)"
      " WHERE (?3, ?4, ?5, ?6, ?7, ?8, ?9) > (stamp_us, build, runs, time_ns, tried, family, "
      "shard)",
      "UPDATE searches SET rounds = ?2 WHERE target_key = ?1 AND rounds < ?2" },
};

static bool run_with_row(struct transaction *t, sqlite3_stmt *statement, sqlite3_stmt *row,
                         struct error *err)
{
    for (int i = 0; i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_value(statement, i + 1, sqlite3_column_value(row, i));
    return transaction_run(t, statement, err);
}

static bool copy_row(const struct corpus *corpus, sqlite3_stmt *row, void *context,
                     struct error *err)
{
    struct copying *copying = context;
    row_visitor *check = copying->is_checked ? NULL : copying->rule->check;
    return run_with_row(copying->to, copying->insert, row, err) &&
           (!copying->update || run_with_row(copying->to, copying->update, row, err)) &&
           (!check || check(corpus, row, NULL, err));
}

static bool copy_table(struct copying copying, const struct rule *rule, struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(copying.from, rule->select, err);
    AUTO_STATEMENT sqlite3_stmt *insert =
        query ? transaction_prepare(copying.to, rule->insert, err) : NULL;
    AUTO_STATEMENT sqlite3_stmt *update =
        insert && rule->update ? transaction_prepare(copying.to, rule->update, err) : NULL;
    if (!insert || (rule->update && !update))
        return false;
    copying.rule = rule;
    copying.insert = insert;
    copying.update = update;
    return transaction_each_row(copying.from, query, copy_row, &copying, err);
}

static bool copy_key(const struct corpus *corpus, sqlite3_stmt *row, void *context,
                     struct error *err)
{
    struct copying *copying = context;
    const char *key = transaction_column_text(row, 0);
    AUTO(kept_rows_free) kept_rows rows = { 0 };
    if (!kept_schedules_select(copying->from, key, &rows, err))
        return false;
    for (size_t i = 0; i < rows.len && !copying->is_checked; i++) {
        AUTO(schedule_free) struct schedule schedule = { 0 };
        if (!schedule_from_text(rows.items[i].document, strlen(rows.items[i].document), &schedule,
                                err))
            return fail_while(err, "corpus %s", corpus->name);
    }
    return kept_schedules_add(copying->to, key, &rows, MAX_MERGED_SCHEDULES, err);
}

static bool copy_all(struct copying copying, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (!copy_table(copying, &rules[i], err))
            return false;
    AUTO_STATEMENT sqlite3_stmt *keys =
        transaction_prepare(copying.from, "SELECT DISTINCT target_key FROM schedules", err);
    return keys && transaction_each_row(copying.from, keys, copy_key, &copying, err);
}

static bool gather(const char *path, const struct corpus *name, struct transaction *gathered,
                   struct error *err)
{
    AUTO(corpus_cleanup) struct corpus *source = corpus_open(path, CORPUS_READ, err);
    AUTO_TRANSACTION struct transaction t = { 0 };
    if (!source || !transaction_begin_read(&t, source, err))
        return false;
    /* A row that the tables refuse is the source's fault. */
    gathered->corpus = source;
    bool ok = t.is_empty || copy_all((struct copying){ .from = &t, .to = gathered }, err);
    gathered->corpus = name;
    return ok;
}

/* Puts `sequence` back in the order of the stamps, moving no row unless one is out of order. */
static bool sort_findings(struct transaction *t, struct error *err)
{
    static const char sql[] =
        "CREATE TEMP TABLE ranks AS SELECT id, stamp, row_number() OVER (ORDER BY stamp, id) AS "
        "new,"
        " row_number() OVER (ORDER BY sequence) AS old, max(sequence) OVER () AS last"
        " FROM (SELECT id, sequence, " FINDINGS_STAMP " AS stamp FROM findings);"
        "UPDATE findings SET sequence = last + new, stamp_us = stamp FROM temp.ranks"
        " WHERE findings.id = ranks.id AND new >= (SELECT min(new) FROM temp.ranks WHERE new != "
        "old)";
    return transaction_execute(t, sql, err);
}

static bool count_rows(struct transaction *t, uint64_t *findings, uint64_t *schedules,
                       struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(
        t, "SELECT (SELECT count(*) FROM findings), (SELECT count(*) FROM schedules)", err);
    if (!query)
        return false;
    if (sqlite3_step(query) != SQLITE_ROW)
        return transaction_fail(t, err);
    *findings = transaction_column_count(query, 0);
    *schedules = transaction_column_count(query, 1);
    return true;
}

bool corpus_merge(struct corpus *corpus, const char *const *paths, size_t count,
                  struct corpus_merger *result, struct error *err)
{
    AUTO_TRANSACTION struct transaction gathered = { 0 };
    if (!transaction_begin_scratch(&gathered, corpus, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!gather(paths[i], corpus, &gathered, err))
            return false;
    AUTO_TRANSACTION struct transaction t = { 0 };
    uint64_t findings = 0, schedules = 0;
    if (!transaction_begin_write(&t, corpus, err) || !count_rows(&t, &findings, &schedules, err) ||
        !copy_all((struct copying){ .from = &gathered, .to = &t, .is_checked = true }, err) ||
        !sort_findings(&t, err) || !count_rows(&t, &result->findings, &result->schedules, err))
        return false;
    result->new_findings = result->findings - findings;
    result->new_schedules = result->schedules - MIN(schedules, result->schedules);
    return transaction_commit(&t, err);
}
