#include "corpus/corpus.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "corpus/searches.h"
#include "schedules/schedule_json.h"
#include "tests/unit/samples.h"

#define AUTO_CORPUS AUTO(corpus_cleanup)
#define SEARCH_NAMED(key) ((struct search_name){ key, key, "", "build" })
#define IN_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

static int enter_folder(void **state)
{
    const char *parent = getenv("TMPDIR");
    *state = must_format("%s/racefuzz-corpus-XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_folder(void **state)
{
    AUTO_FREE char *folder = *state;
    return chmod(folder, 0700) || chdir("/") ? -1
                                             : nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* Of the names and bytes of the files here; 0 if there are none. */
static uint64_t folder_digest(void)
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

static off_t file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : -1;
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void run_sql(const char *path, const char *sql)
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

static bool succeeded(pid_t child)
{
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static struct corpus *must_open(const char *path, enum corpus_access access)
{
    struct error err;
    struct corpus *corpus = corpus_open(path, access, &err);
    assert_ok(corpus, err);
    return corpus;
}

/* Takes over the finding. */
static bool try_store(const char *path, struct finding finding, struct error *err)
{
    AUTO_CORPUS struct corpus *corpus = corpus_open(path, CORPUS_WRITE, err);
    bool stored = corpus && corpus_add_finding(corpus, &finding, err);
    finding_free(&finding);
    return stored;
}

static void store(const char *path, struct finding finding)
{
    struct error err;
    assert_ok(try_store(path, finding, &err), err);
}

static void assert_loads(const char *asked, const char *id, size_t slowdowns)
{
    struct error err;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_READ);
    AUTO(finding_free) struct finding finding = { 0 };
    assert_ok(corpus_load_finding(corpus, asked, &finding, &err), err);
    assert_string_equal(finding.id, id);
    assert_int_equal(finding.schedule.plan.slowdowns.len, slowdowns);
}

static void assert_load_fails(const char *asked, const char *why)
{
    struct error err;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_READ);
    struct finding finding;
    assert_false(corpus_load_finding(corpus, asked, &finding, &err));
    assert_error_says(&err, why);
}

static corpus_listing must_list(const char *path)
{
    struct error err;
    AUTO_CORPUS struct corpus *corpus = must_open(path, CORPUS_READ);
    corpus_listing listing;
    assert_ok(corpus_list_findings(corpus, &listing, &err), err);
    return listing;
}

static size_t count_findings(const char *path)
{
    AUTO(corpus_listing_free) corpus_listing listing = must_list(path);
    return listing.len;
}

static void assert_refused(const char *path, const char *why)
{
    uint64_t before = folder_digest();
    struct error err;
    assert_null(corpus_open(path, CORPUS_READ, &err));
    assert_error_says(&err, why);
    assert_null(corpus_open(path, CORPUS_WRITE, &err));
    assert_error_says(&err, why);
    assert_int_equal(folder_digest(), before);
}

static void file_appears_at_the_first_write_and_alone(void **state)
{
    (void)state;
    struct error err;
    assert_null(corpus_open("db", CORPUS_READ, &err));
    assert_error_says(&err, "corpus db does not exist");
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    struct search_record none;
    assert_ok(corpus_load_search(corpus, &SEARCH_NAMED("key"), &none, &err), err);
    assert_int_equal(folder_digest(), 0);
    AUTO(finding_free) struct finding finding = sample_finding("9c41e2a0", "aa", 1);
    for (int round = 0; round < 2; round++) {
        assert_ok(corpus_add_finding(corpus, &finding, &err), err);
        assert_loads(NULL, "9c41e2a0", 1);
        assert_int_equal(unlink("db"), 0);
        assert_int_equal(folder_digest(), 0);
    }
}

static void findings_load_by_id_prefix_or_recency(void **state)
{
    (void)state;
    store("db", sample_finding("9c41e2a0", "aa", 1));
    store("db", sample_finding("9cffffff", "aa", 2));
    store("db", sample_finding("0000abcd", "aa", 3));
    uint64_t before = folder_digest();
    assert_loads("9c41e2a0", "9c41e2a0", 1);
    assert_loads("9CF", "9cffffff", 2);
    assert_loads("0000", "0000abcd", 3);
    assert_loads(NULL, "0000abcd", 3);
    assert_load_fails("9c", "9c41e2a0 and 9cffffff");
    assert_load_fails("9d", "has no finding 9d");
    assert_load_fails("%", "is not a finding's id");
    assert_load_fails("", "is not a finding's id");
    assert_int_equal(folder_digest(), before);
}

static void repeated_id_keeps_one_row_and_becomes_the_latest(void **state)
{
    (void)state;
    store("db", sample_finding("11111111", "aa", 2));
    store("db", sample_finding("22222222", "aa", 1));
    store("db", sample_finding("11111111", "aa", 3));
    assert_loads(NULL, "11111111", 2);
    AUTO(corpus_listing_free) corpus_listing listing = must_list("db");
    assert_int_equal(listing.len, 2);
    const struct corpus_entry *entry = &listing.items[1];
    assert_string_equal(entry->id, "11111111");
    assert_int_equal(entry->kind, FAILURE_CRASH);
    assert_string_equal(entry->program, "/bin/kv");
    assert_string_equal(entry->file, "kv.c");
    assert_int_equal(entry->line, 27);
    assert_int_equal(entry->slowdowns, 2);
    assert_int_equal(entry->times_found, 2);
}

static void shorter_schedule_gives_way_when_it_may_be_stale(void **state)
{
    (void)state;
    store("db", sample_finding("11111111", "aa", 2));
    store("db", sample_finding("11111111", "aa", 1));
    assert_loads(NULL, "11111111", 1);
    store("db", sample_finding("11111111", "bb", 2));
    assert_loads(NULL, "11111111", 2);
    struct finding other_command = sample_finding("11111111", "bb", 3);
    VEC_PUSH(&other_command.target.argv, must_strdup("-v"));
    store("db", other_command);
    assert_loads(NULL, "11111111", 3);
    for (uint32_t slowdowns = 1; slowdowns <= 2; slowdowns++) {
        struct finding in_library = sample_finding("11111111", "cc", slowdowns);
        in_library.schedule.modules.items[0].name[0] = 'l';
        store("db", in_library);
        assert_loads(NULL, "11111111", slowdowns);
    }
}

static void assert_kept(struct corpus *corpus, const char *key, uint64_t first_seed, size_t count)
{
    struct error err;
    AUTO(search_record_free) struct search_record loaded = { 0 };
    assert_ok(corpus_load_search(corpus, &SEARCH_NAMED(key), &loaded, &err), err);
    assert_int_equal(loaded.schedules.len, count);
    for (size_t i = 0; i < count; i++) {
        AUTO(schedule_free) struct schedule expected = sample_schedule(first_seed + i);
        json_auto_t *want = schedule_to_json(&expected);
        json_auto_t *got = schedule_to_json(&loaded.schedules.items[i]);
        assert_true(json_equal(want, got));
    }
}

static bool keep(struct corpus *corpus, const char *key, uint64_t first_seed, size_t count,
                 struct error *err)
{
    AUTO(search_record_free) struct search_record record = { 0 };
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&record.schedules, sample_schedule(first_seed + i));
    return corpus_save_search(corpus, &SEARCH_NAMED(key), &record, 0, 0, err);
}

static void newest_schedules_of_each_key_are_kept(void **state)
{
    (void)state;
    struct error err;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    assert_ok(keep(corpus, "a", 50, 20, &err), err);
    assert_ok(keep(corpus, "b", 100, 3, &err), err);
    assert_kept(corpus, "a", 50, 20);
    assert_ok(keep(corpus, "a", 40, 15, &err), err);
    assert_ok(keep(corpus, "a", 0, 0, &err), err);
    assert_kept(corpus, "a", 40, 30);
    assert_ok(keep(corpus, "a", 0, 40, &err), err);
    assert_kept(corpus, "a", 0, SEARCH_SCHEDULES_KEPT);
    assert_kept(corpus, "b", 100, 3);
}

static void special_looking_names_are_plain_files(void **state)
{
    (void)state;
    static const char *const names[] = { ":memory:", "file:x?mode=memory", "-", "a b%20" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        store(names[i], sample_finding("11111111", "aa", 1));
        assert_true(file_size(names[i]) > 0);
        assert_int_equal(count_findings(names[i]), 1);
    }
}

static void empty_file_counts_as_new(void **state)
{
    (void)state;
    write_file("db", "");
    assert_load_fails(NULL, "has no findings");
    assert_int_equal(count_findings("db"), 0);
    assert_int_equal(file_size("db"), 0);
    store("db", sample_finding("11111111", "aa", 1));
    assert_int_equal(count_findings("db"), 1);
}

static void other_files_are_refused_untouched(void **state)
{
    (void)state;
    write_file("text", "some notes\n");
    assert_refused("text", "text is not a corpus: it is not an SQLite database");
    write_file("byte", "\n");
    assert_refused("byte", "not an SQLite database");
    run_sql("other", "PRAGMA journal_mode = WAL; CREATE TABLE findings (x)");
    assert_refused("other", "another program's SQLite database");
    assert_refused(".", "it is a directory");
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_refused("pipe", "not a regular file");
    assert_refused("", "is empty");
    AUTO_FREE char *long_name = must_format("%0250d", 0);
    assert_refused(long_name, "too long");
    struct error err;
    assert_null(corpus_open("nowhere/db", CORPUS_WRITE, &err));
    assert_error_says(&err, "No such file or directory");
}

static void newer_or_broken_corpus_is_refused_untouched(void **state)
{
    (void)state;
    store("newer", sample_finding("11111111", "aa", 1));
    run_sql("newer", "PRAGMA user_version = 3");
    assert_refused("newer", "from a newer racefuzz (version 3");
    store("gutted", sample_finding("11111111", "aa", 1));
    run_sql("gutted", "DROP TABLE schedules");
    assert_refused("gutted", "damaged");
    store("db", sample_finding("11111111", "aa", 1));
    const off_t sizes[] = { file_size("db") - 1, 8192, 4096, 100, 50 };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(truncate("db", sizes[i]), 0);
        assert_refused("db", "truncated");
    }
}

static void triggers_and_views_in_the_file_never_run(void **state)
{
    (void)state;
    store("db", sample_finding("11111111", "aa", 1));
    run_sql("db", "CREATE TRIGGER wipe AFTER INSERT ON findings BEGIN DELETE FROM findings; END");
    store("db", sample_finding("22222222", "aa", 1));
    assert_int_equal(count_findings("db"), 2);
    run_sql("db", "ALTER TABLE schedules RENAME TO t; CREATE VIEW schedules AS SELECT * FROM t");
    assert_refused("db", "damaged");
}

static void unreadable_finding_is_neither_stored_nor_kept(void **state)
{
    (void)state;
    struct error err;
    struct finding invalid = sample_finding("11111111", "aa", 1);
    invalid.schedule.setting.tick_ns = 0;
    assert_false(try_store("db", invalid, &err));
    assert_error_says(&err, "cannot store finding 11111111");
    store("db", sample_finding("11111111", "aa", 1));
    run_sql("db", "UPDATE findings SET document = '{'");
    assert_load_fails(NULL, "finding 11111111: not valid JSON");
    assert_int_equal(count_findings("db"), 1);
    store("db", sample_finding("11111111", "aa", 2));
    assert_loads(NULL, "11111111", 2);
}

static bool can_only_read(void)
{
    /* Permissions do not bind root. */
    if (geteuid() == 0 && setuid(65534) != 0)
        return true;
    struct error err;
    struct finding finding;
    AUTO_CORPUS struct corpus *corpus = corpus_open("db", CORPUS_READ, &err);
    return corpus && corpus_load_finding(corpus, NULL, &finding, &err) &&
           !corpus_open("db", CORPUS_WRITE, &err) && strstr(err.text, "Permission denied") &&
           !corpus_open("new", CORPUS_WRITE, &err) && strstr(err.text, "Permission denied");
}

static void read_only_corpus_can_be_read(void **state)
{
    (void)state;
    store("db", sample_finding("11111111", "aa", 1));
    assert_int_equal(chmod("db", 0444) || chmod(".", 0555), 0);
    assert_true(succeeded(IN_CHILD(can_only_read())));
}

static bool store_several(unsigned writer)
{
    struct error err;
    for (unsigned i = 0; i < 5; i++) {
        AUTO_FREE char *id = must_format("%04x%04x", writer, i);
        if (!try_store("db", sample_finding(id, "aa", 1), &err)) {
            print_error("%s\n", err.text);
            return false;
        }
    }
    return true;
}

static void eight_writers_of_a_new_corpus_lose_nothing(void **state)
{
    (void)state;
    pid_t writers[8];
    for (unsigned i = 0; i < COUNT_OF(writers); i++)
        writers[i] = IN_CHILD(store_several(i));
    for (unsigned i = 0; i < COUNT_OF(writers); i++)
        assert_true(succeeded(writers[i]));
    assert_int_equal(count_findings("db"), 40);
}

/* The file cannot grow, so the commit meets SIGXFSZ after it has changed the first pages. */
static bool overflow(struct corpus *corpus, sighandler_t on_limit)
{
    struct error err;
    struct rlimit size = { 64 << 10, 64 << 10 }, no_core = { 0, 0 };
    return signal(SIGXFSZ, on_limit) != SIG_ERR && setrlimit(RLIMIT_CORE, &no_core) == 0 &&
           setrlimit(RLIMIT_FSIZE, &size) == 0 && !keep(corpus, "a", 100, 500, &err) &&
           strstr(err.text, "corpus db: ");
}

static void failed_write_leaves_the_corpus_as_it_was(void **state)
{
    (void)state;
    struct error err;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    assert_ok(keep(corpus, "a", 0, 3, &err), err);
    uint64_t before = folder_digest();
    assert_true(succeeded(IN_CHILD(overflow(corpus, SIG_IGN))));
    assert_int_equal(folder_digest(), before);
}

static void writer_killed_in_mid_commit_is_undone(void **state)
{
    (void)state;
    struct error err;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    for (size_t count = 0; count < 2; count++) {
        if (count)
            assert_ok(keep(corpus, "a", 0, count, &err), err);
        assert_false(succeeded(IN_CHILD(overflow(corpus, SIG_DFL))));
        assert_true(file_size("db-journal") > 0);
        AUTO_CORPUS struct corpus *reader = must_open("db", CORPUS_READ);
        assert_kept(reader, "a", 0, count);
        assert_int_equal(file_size("db-journal"), -1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_FOLDER(file_appears_at_the_first_write_and_alone),
        IN_NEW_FOLDER(findings_load_by_id_prefix_or_recency),
        IN_NEW_FOLDER(repeated_id_keeps_one_row_and_becomes_the_latest),
        IN_NEW_FOLDER(shorter_schedule_gives_way_when_it_may_be_stale),
        IN_NEW_FOLDER(newest_schedules_of_each_key_are_kept),
        IN_NEW_FOLDER(special_looking_names_are_plain_files),
        IN_NEW_FOLDER(empty_file_counts_as_new),
        IN_NEW_FOLDER(other_files_are_refused_untouched),
        IN_NEW_FOLDER(newer_or_broken_corpus_is_refused_untouched),
        IN_NEW_FOLDER(triggers_and_views_in_the_file_never_run),
        IN_NEW_FOLDER(unreadable_finding_is_neither_stored_nor_kept),
        IN_NEW_FOLDER(read_only_corpus_can_be_read),
        IN_NEW_FOLDER(eight_writers_of_a_new_corpus_lose_nothing),
        IN_NEW_FOLDER(failed_write_leaves_the_corpus_as_it_was),
        IN_NEW_FOLDER(writer_killed_in_mid_commit_is_undone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
