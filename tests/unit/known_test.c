#include "daemon/campaign/known.h"

#include "tests/unit/corpus_fixture.h"

#define NEW_ID "ffffffff"

/* The sample crash, with its hold and its failure on these lines. */
static struct finding crash_at(const char *id, const char *build, uint32_t held, uint32_t failing)
{
    struct finding finding = sample_finding(id, build, 1);
    finding.slowdowns.items[0].held.stack.items[1].line = held;
    finding.threads.items[0].stack.items[1].line = failing;
    finding.signature = 2 * (uint64_t)failing;
    return finding;
}

static void rename_function(struct place *place, const char *name)
{
    free(place->stack.items[1].function);
    place->stack.items[1].function = must_strdup(name);
}

/* In a search of its own. Takes over the finding. */
static void assert_taken_for(struct finding finding, const char *id)
{
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_READ);
    AUTO(known_free)
    struct known known = { .corpus = corpus, .build = finding.schedule.modules.items[0].identity };
    AUTO(recognition_free) struct recognition recognition = known_recognise(&known, &finding);
    assert_string_equal(finding.id, id);
    assert_int_equal(recognition.ignored_for != NULL, strcmp(id, "11111111") == 0);
    finding_free(&finding);
}

static int store_ignored_crash(void **state)
{
    if (enter_folder(state) != 0)
        return -1;
    store("db", crash_at("11111111", "aa", 24, 27));
    must_ignore("db", "11111111", "known");
    return 0;
}

static void another_hold_in_the_same_race_is_the_same_bug(void **state)
{
    (void)state;
    assert_taken_for(crash_at(NEW_ID, "aa", 21, 27), "11111111");
    struct finding other_race = crash_at(NEW_ID, "aa", 21, 27);
    rename_function(&other_race.slowdowns.items[0].overtaken_by, "kv_expire");
    assert_taken_for(other_race, NEW_ID);

    struct finding not_minimised = sample_finding(NEW_ID, "aa", 500);
    not_minimised.signature = 2 * (uint64_t)27;
    VEC_EACH(slowdown, &not_minimised.slowdowns)
        rename_function(&slowdown->overtaken_by, "kv_count");
    assert_taken_for(not_minimised, "11111111");
}

static void another_line_is_another_bug_until_the_code_changes(void **state)
{
    (void)state;
    assert_taken_for(crash_at(NEW_ID, "aa", 24, 29), NEW_ID);
    assert_taken_for(crash_at(NEW_ID, "bb", 26, 29), "11111111");
    struct finding elsewhere = crash_at(NEW_ID, "bb", 26, 29);
    rename_function(&elsewhere.threads.items[0], "kv_put");
    assert_taken_for(elsewhere, NEW_ID);
}

static void neighbours_keep_their_own_ids_after_a_rebuild(void **state)
{
    (void)state;
    store("db", crash_at("22222222", "aa", 24, 30));
    assert_taken_for(crash_at(NEW_ID, "bb", 124, 127), "11111111");
    assert_taken_for(crash_at(NEW_ID, "bb", 124, 130), "22222222");
    /* Now it fails on the very line that the other did. */
    assert_taken_for(crash_at(NEW_ID, "bb", 21, 27), "22222222");
    assert_taken_for(crash_at("11111111", "bb", 24, 27), "11111111");
}

static void one_id_stands_for_one_failure_of_a_search(void **state)
{
    (void)state;
    AUTO_CORPUS struct corpus *corpus = must_open("db", CORPUS_READ);
    AUTO(known_free) struct known known = { .corpus = corpus, .build = "bb" };
    static const struct {
        uint32_t line;
        const char *id;
        bool is_repeat;
    } steps[] = { { 127, "11111111", false }, { 130, NEW_ID, false }, { 127, "11111111", true } };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        AUTO(finding_free) struct finding finding = crash_at(NEW_ID, "bb", 124, steps[i].line);
        AUTO(recognition_free) struct recognition recognition = known_recognise(&known, &finding);
        assert_string_equal(finding.id, steps[i].id);
        assert_int_equal(recognition.is_repeat, steps[i].is_repeat);
    }
}

static void failure_with_no_slowdown_stands_only_for_its_own_arguments(void **state)
{
    (void)state;
    store("db", sample_finding("33333333", "aa", 0));
    struct finding same_command = sample_finding(NEW_ID, "aa", 1);
    struct finding other_script = sample_finding(NEW_ID, "aa", 1);
    VEC_PUSH(&other_script.target.argv, must_strdup("other.py"));
    assert_taken_for(same_command, "33333333");
    assert_taken_for(other_script, NEW_ID);
}

static void without_symbols_only_unchanged_code_is_compared(void **state)
{
    (void)state;
    struct finding stripped = crash_at(NEW_ID, "bb", 0, 0);
    rename_function(&stripped.threads.items[0], NULL);
    assert_taken_for(stripped, NEW_ID);
}

#define WITH_IGNORED_CRASH(test) \
    cmocka_unit_test_setup_teardown(test, store_ignored_crash, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_IGNORED_CRASH(another_hold_in_the_same_race_is_the_same_bug),
        WITH_IGNORED_CRASH(another_line_is_another_bug_until_the_code_changes),
        WITH_IGNORED_CRASH(neighbours_keep_their_own_ids_after_a_rebuild),
        WITH_IGNORED_CRASH(one_id_stands_for_one_failure_of_a_search),
        WITH_IGNORED_CRASH(failure_with_no_slowdown_stands_only_for_its_own_arguments),
        WITH_IGNORED_CRASH(without_symbols_only_unchanged_code_is_compared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
