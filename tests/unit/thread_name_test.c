#include "schedules/thread_name.h"

#include <stdio.h>

#include "tests/unit/samples.h"

static void assert_named(thread_id thread, const char *expected)
{
    struct thread_name name = thread_name_of(thread);
    assert_string_equal(name.text, expected);
    thread_id parsed = ~thread;
    assert_true(thread_name_parse(expected, &parsed));
    assert_int_equal(parsed, thread);
}

static void names_follow_the_creation_tree(void **state)
{
    (void)state;
    assert_named(THREAD_ANY, "*");
    assert_named(THREAD_MAIN, "T0");
    assert_named(thread_id_child(THREAD_MAIN, 2), "T2");
    assert_named(thread_id_child(thread_id_child(THREAD_MAIN, 2), 1), "T2.1");
    assert_named(thread_id_child(THREAD_MAIN, INT32_MAX), "T2147483647");
    assert_named(THREAD_HASHED | 0xab, "T#80000000000000ab");
}

static void random_paths_are_spelled_out_until_they_are_hashed(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        uint64_t rng = seed;
        thread_id thread = THREAD_MAIN;
        char path[256], *end = path;
        for (;;) {
            uint32_t ordinal = 1 + (uint32_t)mix_below(&rng, 1 + seed * seed / 100);
            thread = thread_id_child(thread, ordinal);
            if (thread & THREAD_HASHED)
                break;
            end += sprintf(end, "%c%u", end == path ? 'T' : '.', ordinal);
            assert_named(thread, path);
        }
        assert_int_equal(thread_name_of(thread).text[1], '#');
    }
}

static void every_64_bit_value_round_trips(void **state)
{
    (void)state;
    uint64_t rng = 1;
    for (int i = 0; i < 20000; i++) {
        thread_id thread = sample_count(&rng);
        struct thread_name name = thread_name_of(thread);
        assert_named(thread, name.text);
    }
}

static void other_spellings_are_refused(void **state)
{
    (void)state;
    static const char *const bad[] = { "",
                                       "T",
                                       "1",
                                       "t1",
                                       "T01",
                                       "T+1",
                                       "T-1",
                                       "T 1",
                                       "T1 ",
                                       "T1.",
                                       "T1..1",
                                       "T0.1",
                                       "T1.0",
                                       "**",
                                       "T#",
                                       "T#1",
                                       "T#0000000000000001",
                                       "T#80000000000000AB",
                                       "T4294967295",
                                       "T4294967297",
                                       "T99999999999999999999999" };
    thread_id thread = 0;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (thread_name_parse(bad[i], &thread))
            fail_msg("accepted \"%s\"", bad[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_follow_the_creation_tree),
        cmocka_unit_test(random_paths_are_spelled_out_until_they_are_hashed),
        cmocka_unit_test(every_64_bit_value_round_trips),
        cmocka_unit_test(other_spellings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
