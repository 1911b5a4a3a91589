#include <signal.h>
#include <sys/resource.h>

#include "corpus/jobs.h"
#include "schedules/schedule_json.h"
#include "tests/unit/corpus_fixture.h"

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

static enum corpus_import import(struct finding finding)
{
    struct error err;
    enum corpus_import outcome = CORPUS_IMPORT_ADDED;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    assert_ok(corpus_import_findings(corpus, &(finding_list){ &finding, 1, 1 }, &outcome, &err),
              err);
    finding_free(&finding);
    return outcome;
}

static void import_neither_counts_twice_nor_replaces(void **state)
{
    (void)state;
    assert_int_equal(import(sample_finding("11111111", "aa", 2)), CORPUS_IMPORT_ADDED);
    store("db", sample_finding("22222222", "aa", 1));
    assert_int_equal(import(sample_finding("11111111", "aa", 2)), CORPUS_IMPORT_SAME);
    uint64_t before = folder_digest();
    assert_int_equal(import(sample_finding("11111111", "aa", 2)), CORPUS_IMPORT_SAME);
    assert_int_equal(import(sample_finding("22222222", "bb", 1)), CORPUS_IMPORT_REFUSED);
    assert_int_equal(folder_digest(), before);
    assert_loads(NULL, "11111111", 2);
    assert_query("db", "SELECT times_found FROM findings", "1|1|");
}

static void import_stores_all_or_none(void **state)
{
    (void)state;
    store("db", sample_finding("11111111", "aa", 1));
    AUTO(corpus_findings_free) finding_list findings = { 0 };
    VEC_PUSH(&findings, sample_finding("22222222", "aa", 1));
    VEC_PUSH(&findings, sample_finding("22222222", "aa", 1));
    VEC_PUSH(&findings, sample_finding("nothex!!", "aa", 1));
    struct error err;
    enum corpus_import outcomes[3];
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    assert_false(corpus_import_findings(corpus, &findings, outcomes, &err));
    assert_query("db", "SELECT id FROM findings", "11111111|");

    finding_free(&findings.items[--findings.len]);
    assert_ok(corpus_import_findings(corpus, &findings, outcomes, &err), err);
    assert_int_equal(outcomes[0], CORPUS_IMPORT_ADDED);
    assert_int_equal(outcomes[1], CORPUS_IMPORT_SAME);
    assert_loads(NULL, "22222222", 1);
}

static struct search_record load_search(struct corpus *corpus, struct search_name name)
{
    struct error err;
    struct search_record record;
    assert_ok(corpus_load_search(corpus, &name, &record, &err), err);
    return record;
}

/* As a search that has just made `runs` runs, and kept one schedule. */
static void save_round(struct corpus *corpus, struct search_name name, uint64_t round,
                       uint64_t runs)
{
    struct error err;
    AUTO(search_record_free) struct search_record record = { .rounds = round, .runs = runs };
    VEC_PUSH(&record.tried, 7);
    VEC_PUSH(&record.schedules, sample_schedule(round));
    assert_ok(corpus_save_search(corpus, &name, &record, runs, 0, &err), err);
}

static void assert_progress(struct corpus *corpus, struct search_name name, uint64_t rounds,
                            uint64_t runs, size_t schedules)
{
    AUTO(search_record_free) struct search_record record = load_search(corpus, name);
    assert_int_equal(record.rounds, rounds);
    assert_int_equal(record.runs, runs);
    assert_int_equal(record.tried.len, runs > 0);
    assert_int_equal(record.schedules.len, schedules);
}

static void progress_follows_a_checkout_but_not_a_build_or_shard(void **state)
{
    (void)state;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    const struct search_name here = { "/here/kv", "kv", "", "aa" };
    save_round(corpus, here, 1, 100);
    save_round(corpus, here, 1, 50); /* side by side with the first */
    assert_progress(corpus, here, 1, 150, 1);
    assert_progress(corpus, (struct search_name){ "/there/kv", "kv", "", "aa" }, 1, 150, 1);
    assert_progress(corpus, (struct search_name){ "/here/kv", "kv", "", "bb" }, 1, 0, 1);
    assert_progress(corpus, (struct search_name){ "1/2 /here/kv", "kv", "1/2", "aa" }, 0, 0, 1);
    assert_progress(corpus, (struct search_name){ "/here/db", "db", "", "aa" }, 0, 0, 0);

    const struct search_name rebuilt = { "/here/kv", "kv", "", "bb" };
    save_round(corpus, rebuilt, 2, 10);
    assert_progress(corpus, rebuilt, 2, 10, 1);
    save_round(corpus, rebuilt, 3, 10);
    assert_progress(corpus, rebuilt, 3, 20, 2);
}

static void searches_stay_bounded_when_the_path_keeps_changing(void **state)
{
    (void)state;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    for (unsigned round = 1; round <= SEARCHES_KEPT_OF_A_SHARD + 3; round++) {
        AUTO_FREE char *key = must_format("/checkout-%u/kv", round);
        save_round(corpus, (struct search_name){ key, "kv", "", "aa" }, round, 1);
    }
    assert_query("db", "SELECT count(*), min(rounds) FROM searches; SELECT count(*) FROM schedules",
                 "8|4|8|");
    run_sql("db", "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)"
                  " INSERT INTO searches SELECT i, i, '', 1, i, '', 0, 0, '' FROM n");
    save_round(corpus, SEARCH_NAMED("new"), 1, 1);
    assert_query("db", "SELECT count(*) FROM searches; SELECT count(*) FROM schedules", "4096|9|");
}

#define SCHEMA_1_CONTENT                                                                        \
    "SELECT id, kind, summary, program, file, line, slowdowns, tried, reproduced, times_found," \
    " first_found_s, last_found_s, document FROM findings ORDER BY sequence;"                   \
    "SELECT target_key, position, document FROM schedules ORDER BY 1, 2"

static bool reads_schema_1_whole(void)
{
    struct error err;
    AUTO_CORPUS struct corpus *corpus = corpus_open("db", CORPUS_READ, &err);
    AUTO(corpus_findings_free) finding_list findings = { 0 };
    AUTO(corpus_listing_free) corpus_listing listing = { 0 };
    AUTO(search_record_free) struct search_record record = { 0 };
    AUTO(finding_free) struct finding latest = { 0 };
    return corpus && corpus_load_findings(corpus, &findings, &err) && findings.len == 2 &&
           corpus_list_findings(corpus, &listing, &err) && listing.len == 2 &&
           listing.items[0].times_found == 2 && !listing.items[0].ignored_for &&
           corpus_load_finding(corpus, NULL, &latest, &err) &&
           strcmp(latest.id, listing.items[1].id) == 0 &&
           corpus_load_search(corpus, &SEARCH_NAMED("d5bb1d5c1b3add27 /var/tmp/demo/races"),
                              &record, &err) &&
           record.schedules.len == 4;
}

static void schema_1_is_read_whole_and_left_as_it_is(void **state)
{
    (void)state;
    make_schema_1_corpus("db");
    uint64_t before = folder_digest();
    struct error err;
    job_list jobs;
    AUTO_CORPUS struct corpus *unused_writer = must_open("db", CORPUS_WRITE);
    assert_ok(corpus_load_jobs(unused_writer, &jobs, &err), err);
    assert_int_equal(jobs.len, 0);
    assert_true(reads_schema_1_whole());
    assert_int_equal(chmod("db", 0444) || chmod(".", 0555), 0);
    assert_true(succeeded(IN_CHILD(can_only_read() && reads_schema_1_whole())));
    assert_int_equal(folder_digest(), before);
}

static void schema_1_is_migrated_whole_by_the_first_write(void **state)
{
    (void)state;
    make_schema_1_corpus("db");
    AUTO_FREE char *content = query_text("db", SCHEMA_1_CONTENT);
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_WRITE);
    uint64_t before = folder_digest();
    assert_true(succeeded(IN_CHILD(overflow(corpus, SIG_IGN))));
    assert_int_equal(folder_digest(), before);

    must_ignore("db", "00000000", "");
    assert_query("db", "PRAGMA user_version; PRAGMA integrity_check", "2|ok|");
    assert_query("db", SCHEMA_1_CONTENT, content);
    assert_true(reads_schema_1_whole());
    must_ignore("new", "00000000", "");
    AUTO_FREE char *tables = query_text("new", "SELECT sql FROM sqlite_schema ORDER BY name");
    assert_query("db", "SELECT sql FROM sqlite_schema ORDER BY name", tables);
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
        IN_NEW_FOLDER(import_neither_counts_twice_nor_replaces),
        IN_NEW_FOLDER(import_stores_all_or_none),
        IN_NEW_FOLDER(progress_follows_a_checkout_but_not_a_build_or_shard),
        IN_NEW_FOLDER(searches_stay_bounded_when_the_path_keeps_changing),
        IN_NEW_FOLDER(schema_1_is_read_whole_and_left_as_it_is),
        IN_NEW_FOLDER(schema_1_is_migrated_whole_by_the_first_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
