#include "schedules/coverage.h"

#include "tests/unit/checks.h"

static void a_long_search_keeps_points_from_every_age(void **state)
{
    (void)state;
    AUTO_VEC coverage_history history = { 0 };
    for (uint64_t i = 1; i <= 100000; i++)
        coverage_add(&history, (struct coverage_point){ (double)i / 10, i, .pairs = i });
    assert_int_equal(history.len, COVERAGE_MAX_POINTS);
    assert_int_equal(history.items[0].runs, 1);
    assert_int_equal(history.items[history.len - 1].runs, 100000);
    for (size_t i = 1; i < history.len; i++)
        assert_in_range(history.items[i].runs, history.items[i - 1].runs + 1,
                        2 * history.items[i - 1].runs);
}

static void a_plateau_is_its_two_ends(void **state)
{
    (void)state;
    AUTO_VEC coverage_history history = { 0 };
    for (uint64_t i = 1; i <= 1000; i++)
        coverage_add(&history,
                     (struct coverage_point){ (double)i, MIN(i, 900), .pairs = MIN(i, 2) });
    assert_int_equal(history.len, 3);
    assert_int_equal(history.items[1].runs, 2);
    assert_int_equal((int)history.items[2].seconds, 900); /* the rest had no runs */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_search_keeps_points_from_every_age),
        cmocka_unit_test(a_plateau_is_its_two_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
