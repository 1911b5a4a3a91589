/* A folder for each test of the corpus, and ways to fill it and look at it. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "corpus/searches.h"
#include "tests/unit/samples.h"

#define AUTO_CORPUS AUTO(corpus_cleanup)
#define SEARCH_NAMED(key) ((struct search_name){ key, key, "", "build" })
#define IN_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

static inline int enter_folder(void **state)
{
    const char *parent = getenv("TMPDIR");
    *state = must_format("%s/racefuzz-corpus-XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int type,
                               struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static inline int remove_folder(void **state)
{
    AUTO_FREE char *folder = *state;
    return chmod(folder, 0700) || chdir("/") ? -1
                                             : nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* Of the names and bytes of the files here; 0 if there are none. */
static inline uint64_t folder_digest(void)
{
    AUTO(globfree) glob_t files = { 0 };
    uint64_t hash = 0;
    glob("*", 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        hash = mix_bytes(hash, files.gl_pathv[i], strlen(files.gl_pathv[i]));
        int fd = open(files.gl_pathv[i], O_RDONLY | O_NONBLOCK);
        char block[4096];
        for (ssize_t got; (got = read(fd, block, sizeof block)) > 0;)
            hash = mix_bytes(hash, block, (uint64_t)got);
        close(fd);
    }
    return hash;
}

static inline off_t file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : -1;
}

static inline void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static inline void run_sql(const char *path, const char *sql)
{
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

/* In a child of its own, whose result is returned by succeeded(). */
#define IN_CHILD(condition)      \
    ({                           \
        pid_t child_ = fork();   \
        if (child_ == 0)         \
            _exit(!(condition)); \
        child_;                  \
    })

static inline bool succeeded(pid_t child)
{
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static inline struct corpus *must_open(const char *path, enum corpus_access access)
{
    struct error err;
    struct corpus *corpus = corpus_open(path, access, &err);
    assert_ok(corpus, err);
    return corpus;
}

/* Takes over the finding. */
static inline bool try_store(const char *path, struct finding finding, struct error *err)
{
    AUTO_CORPUS struct corpus *corpus = corpus_open(path, CORPUS_WRITE, err);
    bool stored = corpus && corpus_add_finding(corpus, &finding, err);
    finding_free(&finding);
    return stored;
}

static inline void store(const char *path, struct finding finding)
{
    struct error err;
    assert_ok(try_store(path, finding, &err), err);
}

static inline corpus_listing must_list(const char *path)
{
    struct error err;
    AUTO_CORPUS struct corpus *corpus = must_open(path, CORPUS_READ);
    corpus_listing listing;
    assert_ok(corpus_list_findings(corpus, &listing, &err), err);
    return listing;
}

static inline size_t count_findings(const char *path)
{
    AUTO(corpus_listing_free) corpus_listing listing = must_list(path);
    return listing.len;
}

/* Every value that the statements give, in one string for free(). */
static inline char *query_text(const char *path, const char *sql)
{
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    sqlite3_str *text = sqlite3_str_new(db);
    for (sqlite3_stmt *query; *sql; sqlite3_finalize(query)) {
        assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &query, &sql), SQLITE_OK);
        while (sqlite3_step(query) == SQLITE_ROW)
            for (int i = 0; i < sqlite3_column_count(query); i++)
                sqlite3_str_appendf(text, "%s|", sqlite3_column_text(query, i));
    }
    char *copy = must_strdup(sqlite3_str_value(text) ?: "");
    sqlite3_free(sqlite3_str_finish(text));
    sqlite3_close(db);
    return copy;
}

static inline void assert_query(const char *path, const char *sql, const char *expected)
{
    AUTO_FREE char *text = query_text(path, sql);
    assert_string_equal(text, expected);
}

/* Two findings, and the schedules of one search. */
static inline void make_schema_1_corpus(const char *path)
{
    FILE *file = fopen(TEST_SOURCE_DIR "/unit/fixtures/schema_1.sql", "r");
    AUTO_FREE char *sql = NULL;
    assert_true(file && getdelim(&sql, &(size_t){ 0 }, '\0', file) > 0 && fclose(file) == 0);
    run_sql(path, sql);
}

static inline void must_ignore(const char *path, const char *id, const char *reason)
{
    struct error err;
    AUTO_CORPUS struct corpus *corpus = must_open(path, CORPUS_WRITE);
    assert_ok(corpus_ignore(corpus, id, reason, &err), err);
}
