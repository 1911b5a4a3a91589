#include "tests/unit/corpus_fixture.h"

#define ROUNDS 12

/* All that a reader can tell: `sequence` counts only by its order. */
#define CONTENT                                                                               \
    "SELECT id, kind, summary, slowdowns, times_found, first_found_s, last_found_s, document" \
    " FROM findings ORDER BY sequence;"                                                       \
    "SELECT target_key, position, document FROM schedules ORDER BY 1, 2;"                     \
    "SELECT * FROM ignored ORDER BY id;"                                                      \
    "SELECT *, hex(tried) FROM searches ORDER BY target_key;"                                 \
    "SELECT * FROM jobs"

#define MERGE(into, ...)                                                 \
    ({                                                                   \
        const char *from_[] = { __VA_ARGS__ };                           \
        struct error err_;                                               \
        assert_ok(try_merge(into, from_, COUNT_OF(from_), &err_), err_); \
    })

static bool try_merge(const char *into, const char *const *from, size_t count, struct error *err)
{
    struct corpus_merger result;
    AUTO_CORPUS struct corpus *corpus = must_open(into, CORPUS_WRITE);
    return corpus_merge(corpus, from, count, &result, err);
}

static void copy_file(const char *from, const char *to)
{
    AUTO_FREE char *sql = must_format("VACUUM INTO '%s'", to);
    unlink(to);
    run_sql(from, sql);
}

static void change_at_random(const char *path, uint64_t *rng)
{
    static const char *const ids[] = { "11111111", "22222222", "33333333" };
    static const char *const words[] = { "aa", "bb", NULL };
    const char *id = ids[mix_below(rng, COUNT_OF(ids))];
    uint64_t what = mix_below(rng, 4);
    if (what < 2) {
        const char *build = words[mix_below(rng, 2)];
        store(path, sample_finding(id, build, 1 + (uint32_t)mix_below(rng, 3)));
    } else if (what == 2) {
        must_ignore(path, id, words[mix_below(rng, COUNT_OF(words))]);
    } else {
        struct error err;
        AUTO_CORPUS struct corpus *corpus = must_open(path, CORPUS_WRITE);
        AUTO(search_record_free) struct search_record record = { .rounds = mix_below(rng, 9) };
        record.runs = mix_below(rng, 1000);
        VEC_PUSH(&record.tried, (uint32_t)mix_next(rng));
        for (uint64_t n = mix_below(rng, 4); n > 0; n--)
            VEC_PUSH(&record.schedules, sample_schedule(mix_below(rng, 6)));
        assert_ok(corpus_save_search(corpus, &SEARCH_NAMED(words[mix_below(rng, 2)]), &record, 0, 0,
                                     &err),
                  err);
    }
}

/* The clocks of different machines disagree, and at times agree exactly. */
static void scramble_clock(const char *path, uint64_t *rng)
{
    unsigned skew = (unsigned)mix_below(rng, 3);
    AUTO_FREE char *sql = must_format(
        "UPDATE findings SET stamp_us = sequence + %u, first_found_s = sequence %% 3 + %u,"
        " last_found_s = sequence + %u; UPDATE ignored SET stamp_us = %u;"
        "UPDATE searches SET stamp_us = %u; UPDATE schedules SET stamp_us = %u - position",
        skew, skew, skew, skew % 2, skew % 2, skew);
    run_sql(path, sql);
}

static void make_at_random(const char *path, uint64_t *rng)
{
    unlink(path);
    uint64_t origin = mix_below(rng, 4);
    if (origin < 2)
        make_schema_1_corpus(path);
    if (origin == 0)
        return;
    for (uint64_t n = 1 + mix_below(rng, 8); n > 0; n--)
        change_at_random(path, rng);
    scramble_clock(path, rng);
}

static void order_grouping_and_repetition_make_no_difference(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= ROUNDS; seed++) {
        uint64_t rng = seed;
        print_message("seed %lu\n", seed);
        make_at_random("a", &rng);
        make_at_random("b", &rng);
        make_at_random("c", &rng);
        unlink("all");
        MERGE("all", "a", "b", "c");
        AUTO_FREE char *expected = query_text("all", CONTENT);

        copy_file("c", "other");
        MERGE("other", "b");
        MERGE("other", "a", "b");
        assert_query("other", CONTENT, expected);

        copy_file("b", "inner");
        MERGE("inner", "c");
        copy_file("a", "other");
        MERGE("other", "inner");
        assert_query("other", CONTENT, expected);

        uint64_t before = folder_digest();
        MERGE("other", "c", "all", "other", "a");
        assert_int_equal(folder_digest(), before);
    }
}

static void the_later_form_and_the_later_decision_win(void **state)
{
    (void)state;
    store("old", sample_finding("11111111", "aa", 1));
    store("old", sample_finding("11111111", "aa", 1));
    store("old", sample_finding("33333333", "aa", 1));
    must_ignore("old", "11111111", "known");
    copy_file("old", "new");
    store("old", sample_finding("22222222", "aa", 1));
    store("new", sample_finding("11111111", "bb", 3));
    must_ignore("new", "11111111", NULL);
    must_ignore("old", "22222222", "ours");
    MERGE("new", "old");
    assert_query("new", "SELECT id, slowdowns, times_found FROM findings ORDER BY sequence",
                 "33333333|1|1|22222222|1|1|11111111|3|3|");
    assert_query("new", "SELECT id, reason FROM ignored WHERE is_ignored", "22222222|ours|");
}

static void jobs_stay_behind(void **state)
{
    (void)state;
    store("theirs", sample_finding("11111111", "aa", 1));
    run_sql("theirs", "INSERT INTO jobs VALUES (1, '', 0, '{}', '{}')");
    MERGE("ours", "theirs");
    assert_query("ours", "SELECT count(*) FROM findings; SELECT count(*) FROM jobs", "1|0|");
}

static void bad_source_changes_nothing(void **state)
{
    (void)state;
    static const char *const damage[][2] = {
        { "UPDATE findings SET document = '{' WHERE sequence = (SELECT max(sequence) FROM "
          "findings)",
          "not valid JSON" },
        { "UPDATE findings SET kind = 'other'", "bad kind" },
        { "UPDATE schedules SET document = '[]' WHERE position = 1", "corpus bad: " },
        { "DROP TABLE schedules", "damaged" },
        { "PRAGMA user_version = 99", "newer racefuzz" },
    };
    const char *sources[] = { "good", "bad" };
    store("good", sample_finding("11111111", "aa", 1));
    make_schema_1_corpus("into");
    for (size_t i = 0; i < COUNT_OF(damage); i++) {
        struct error err;
        unlink("bad");
        make_schema_1_corpus("bad");
        run_sql("bad", damage[i][0]);
        uint64_t before = folder_digest();
        assert_false(try_merge("into", sources, 2, &err));
        assert_error_says(&err, damage[i][1]);
        assert_false(try_merge("not-there", sources, 2, &err));
        assert_int_equal(folder_digest(), before);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_FOLDER(order_grouping_and_repetition_make_no_difference),
        IN_NEW_FOLDER(the_later_form_and_the_later_decision_win),
        IN_NEW_FOLDER(jobs_stay_behind),
        IN_NEW_FOLDER(bad_source_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
