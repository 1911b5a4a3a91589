#include "corpus/transaction.h"

#include <assert.h>
#include <errno.h>
#include <sys/stat.h>
#include <time.h>

#include "corpus/schema.h"
#include "schedules/base/excerpt.h"
#include "schedules/json_field.h"

#define BUSY_TIMEOUT_S 60

/* Offsets in the database header: https://www.sqlite.org/fileformat.html, section 1.3. */
enum {
    HEADER_READ_VERSION = 19, /* 2 in write-ahead mode */
    HEADER_USER_VERSION = 60,
    HEADER_APPLICATION_ID = 68,
    HEADER_SIZE = 100,
};

bool transaction_fail(const struct transaction *t, struct error *err)
{
    const char *name = t->corpus->name;
    /* The message may quote names from the file. */
    struct excerpt why = excerpt_of(sqlite3_errmsg(t->db));
    switch (sqlite3_errcode(t->db)) {
    case SQLITE_FULL:
        return fail(err, "cannot write corpus %s: the disk is full", name);
    case SQLITE_BUSY:
        return fail(err, "corpus %s stayed locked by another process for %d s", name,
                    BUSY_TIMEOUT_S);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:
        return fail(err, "corpus %s is damaged or truncated: %s", name, why.text);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        errno = sqlite3_system_errno(t->db);
        if (errno)
            return fail_errno(err, "corpus %s: %s", name, why.text);
        break;
    default:
        break;
    }
    return fail(err, "corpus %s: %s", name, why.text);
}

sqlite3_stmt *transaction_prepare(struct transaction *t, const char *sql, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(t->db, sql, -1, &statement, NULL) != SQLITE_OK)
        transaction_fail(t, err);
    return statement;
}

void transaction_cleanup_statement(sqlite3_stmt **statement)
{
    int saved = errno;
    sqlite3_finalize(*statement);
    errno = saved;
}

const char *transaction_column_text(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);
    return text ? (const char *)text : "";
}

uint64_t transaction_column_count(sqlite3_stmt *statement, int column)
{
    sqlite3_int64 value = sqlite3_column_int64(statement, column);
    return value < 0 ? 0 : (uint64_t)value;
}

void transaction_bind_text(sqlite3_stmt *statement, int index, const char *text)
{
    sqlite3_bind_text(statement, index, text, -1, SQLITE_STATIC);
}

void transaction_bind_bytes(sqlite3_stmt *statement, int index, const char *bytes)
{
    if (bytes)
        sqlite3_bind_blob64(statement, index, bytes, strlen(bytes), SQLITE_STATIC);
}

void transaction_bind_count(sqlite3_stmt *statement, int index, uint64_t count)
{
    sqlite3_bind_int64(statement, index, (sqlite3_int64)MIN(count, INT64_MAX));
}

bool transaction_run(struct transaction *t, sqlite3_stmt *statement, struct error *err)
{
    if (sqlite3_step(statement) != SQLITE_DONE)
        return transaction_fail(t, err);
    sqlite3_reset(statement);
    return true;
}

bool transaction_each_row(struct transaction *t, sqlite3_stmt *query, row_visitor *visit,
                          void *context, struct error *err)
{
    int result = 0;
    while ((result = sqlite3_step(query)) == SQLITE_ROW)
        if (!visit(t->corpus, query, context, err))
            return false;
    if (result != SQLITE_DONE)
        return transaction_fail(t, err);
    sqlite3_reset(query);
    return true;
}

int64_t transaction_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

bool transaction_execute(struct transaction *t, const char *sql, struct error *err)
{
    return sqlite3_exec(t->db, sql, NULL, NULL, NULL) == SQLITE_OK || transaction_fail(t, err);
}

static bool query_number(struct transaction *t, const char *sql, int64_t *number, struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *query = transaction_prepare(t, sql, err);
    if (!query)
        return false;
    if (sqlite3_step(query) != SQLITE_ROW)
        return transaction_fail(t, err);
    *number = sqlite3_column_int64(query, 0);
    return true;
}

/* SQLite's own descriptor. Closing one of ours would drop every lock that this process holds on
 * the file: see fcntl(2). */
static sqlite3_file *database_file(const struct transaction *t)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(t->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    assert(file && file->pMethods);
    return file;
}

static int32_t big_endian(const uint8_t *at)
{
    return (int32_t)((uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3]);
}

static bool check_version(const struct corpus *corpus, int64_t application, int64_t version,
                          struct error *err)
{
    if (application != SCHEMA_APPLICATION_ID || version < 1)
        return fail(err, "%s is not a corpus: it is another program's SQLite database",
                    corpus->name);
    if (version > SCHEMA_VERSION)
        return fail(err, "corpus %s is from a newer racefuzz (version %d; this one reads %d)",
                    corpus->name, (int)version, SCHEMA_VERSION);
    return true;
}

/* This comes before any SQL, because even a query makes SQLite replay another program's journal or
 * create write-ahead files beside its database. */
static bool check_header(const struct transaction *t, struct error *err)
{
    static const char magic[] = "SQLite format 3";
    const char *name = t->corpus->name;
    uint8_t header[HEADER_SIZE] = { 0 };
    sqlite3_file *file = database_file(t);
    int result = file->pMethods->xRead(file, header, sizeof header, 0);
    if (result != SQLITE_OK && result != SQLITE_IOERR_SHORT_READ)
        return fail_errno(err, "cannot read corpus %s", name);
    if (memcmp(header, magic, sizeof magic) != 0)
        return fail(err, "%s is not a corpus: it is not an SQLite database", name);
    if (result != SQLITE_OK)
        return fail(err, "corpus %s is truncated", name);
    if (!check_version(t->corpus, big_endian(header + HEADER_APPLICATION_ID),
                       big_endian(header + HEADER_USER_VERSION), err))
        return false;
    if (header[HEADER_READ_VERSION] != 1)
        return fail(err, "corpus %s is in write-ahead mode; run PRAGMA journal_mode=DELETE on it",
                    name);
    return true;
}

/* Nothing that the file's author put in its schema may run. */
static void distrust_content(sqlite3 *db)
{
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_FKEY, 0, NULL);
    sqlite3_drop_modules(db, NULL);
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, JSON_MAX_DOCUMENT_BYTES);
    sqlite3_limit(db, SQLITE_LIMIT_ATTACHED, 0);
}

/* Leaves `t->db` NULL if the file is missing and that is fine. */
static bool open_file(struct transaction *t, int flags, struct error *err)
{
    const struct corpus *corpus = t->corpus;
    struct stat status = { 0 };
    if (stat(corpus->path, &status) != 0) {
        if (errno != ENOENT)
            return fail_errno(err, "cannot open corpus %s", corpus->name);
        if (corpus->access == CORPUS_READ)
            return fail(err, "corpus %s does not exist", corpus->name);
        if (!(flags & SQLITE_OPEN_CREATE))
            return true;
    } else if (!S_ISREG(status.st_mode)) {
        return fail(err, "%s is not a corpus: it is %s", corpus->name,
                    S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    }
    if (sqlite3_open_v2(corpus->path, &t->db, flags, NULL) != SQLITE_OK)
        return transaction_fail(t, err);
    distrust_content(t->db);
    sqlite3_busy_timeout(t->db, BUSY_TIMEOUT_S * 1000);
    return status.st_size == 0 || check_header(t, err);
}

/* Under the transaction's lock, so this is the check that counts. An empty file is at version 0. */
static bool read_version(struct transaction *t, int64_t *version, struct error *err)
{
    int64_t application = 0, pages = 0, page_size = 0;
    if (!query_number(t, "PRAGMA application_id", &application, err) ||
        !query_number(t, "PRAGMA user_version", version, err) ||
        !query_number(t, "PRAGMA page_count", &pages, err) ||
        !query_number(t, "PRAGMA page_size", &page_size, err))
        return false;
    sqlite3_file *file = database_file(t);
    sqlite3_int64 size = 0;
    if (file->pMethods->xFileSize(file, &size) != SQLITE_OK)
        return fail_errno(err, "cannot read corpus %s", t->corpus->name);
    if (size == 0)
        return true;
    if (!check_version(t->corpus, application, *version, err))
        return false;
    /* SQLite itself notices missing pages, but pads a partial last one with zeros. */
    return size >= pages * page_size || fail(err, "corpus %s is truncated", t->corpus->name);
}

static bool check_tables(struct transaction *t, struct error *err)
{
    AUTO_STATEMENT sqlite3_stmt *probe = transaction_prepare(t, schema_probe(), err);
    return probe != NULL;
}

static bool begin_read(struct transaction *t, int flags, struct error *err)
{
    static const char begin[] = "PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY; BEGIN";
    int64_t version = 0;
    if (!open_file(t, flags, err))
        return false;
    if (t->db && (!transaction_execute(t, begin, err) || !read_version(t, &version, err)))
        return false;
    t->is_empty = version == 0;
    if (t->is_empty)
        return true;
    return (version == SCHEMA_VERSION ||
            transaction_execute(t, schema_disguise((int)version), err)) &&
           check_tables(t, err);
}

bool transaction_begin_read(struct transaction *t, const struct corpus *corpus, struct error *err)
{
    *t = (struct transaction){ .corpus = corpus };
    if (begin_read(t, SQLITE_OPEN_READONLY, err))
        return true;
    if (!t->db || sqlite3_extended_errcode(t->db) != SQLITE_READONLY_ROLLBACK)
        return false;
    /* A writer was killed in mid-commit. Nobody can read until its journal is rolled back, which
     * any connection that may write does on its first query. */
    transaction_end(t);
    if (begin_read(t, SQLITE_OPEN_READWRITE, err))
        return true;
    return fail_while(err, "undoing an interrupted write, which needs write access");
}

static bool migrate(struct transaction *t, int version, struct error *err)
{
    if (version == SCHEMA_VERSION)
        return true;
    for (; version < SCHEMA_VERSION; version++)
        if (!transaction_execute(t, schema_migration(version), err))
            return false;
    AUTO_FREE char *stamp = must_format("PRAGMA application_id = %d; PRAGMA user_version = %d",
                                        SCHEMA_APPLICATION_ID, SCHEMA_VERSION);
    return transaction_execute(t, stamp, err);
}

bool transaction_begin_write(struct transaction *t, const struct corpus *corpus, struct error *err)
{
    /* EXTRA also syncs the removal of the journal, which is the commit. Without spilling, the
     * header is the first thing written to a new file, so check_header() never sees one that lacks
     * it. IMMEDIATE waits for other writers now; later, SQLite could only refuse. */
    static const char begin[] = "PRAGMA cell_size_check = ON; PRAGMA synchronous = EXTRA;"
                                "PRAGMA cache_spill = OFF; PRAGMA temp_store = MEMORY;"
                                "BEGIN IMMEDIATE";
    assert(corpus->access == CORPUS_WRITE);
    *t = (struct transaction){ .corpus = corpus };
    int64_t version = 0;
    return open_file(t, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err) &&
           transaction_execute(t, begin, err) && read_version(t, &version, err) &&
           migrate(t, (int)version, err) && check_tables(t, err);
}

bool transaction_begin_scratch(struct transaction *t, const struct corpus *corpus,
                               struct error *err)
{
    *t = (struct transaction){ .corpus = corpus };
    if (sqlite3_open(":memory:", &t->db) != SQLITE_OK)
        return transaction_fail(t, err);
    return transaction_execute(t, "PRAGMA temp_store = MEMORY; BEGIN", err) && migrate(t, 0, err);
}

bool transaction_commit(struct transaction *t, struct error *err)
{
    return transaction_execute(t, "COMMIT", err);
}

void transaction_end(struct transaction *t)
{
    int saved = errno;
    int result = sqlite3_close(TAKE_PTR(t->db));
    assert(result == SQLITE_OK);
    errno = saved;
}
