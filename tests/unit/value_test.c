#include "daemon/cli/value.h"

#include "schedules/base/memory.h"
#include "tests/unit/checks.h"

static uint64_t must_parse_duration(const char *text)
{
    struct error err;
    uint64_t ns = 0;
    if (!value_duration(text, &ns, &err))
        fail_msg("%s", err.text);
    return ns;
}

static void durations_are_exact_in_every_unit(void **state)
{
    (void)state;
    assert_int_equal(must_parse_duration("90"), 90000000000);
    assert_int_equal(must_parse_duration("5.0"), 5000000000);
    assert_int_equal(must_parse_duration("1.5s"), 1500000000);
    assert_int_equal(must_parse_duration(".1"), 100000000);
    assert_int_equal(must_parse_duration("7ns"), 7);
    assert_int_equal(must_parse_duration("2.5us"), 2500);
    assert_int_equal(must_parse_duration("250ms"), 250000000);
    assert_int_equal(must_parse_duration("30m"), 1800000000000);
    assert_int_equal(must_parse_duration("8h"), 28800000000000);
    assert_int_equal(must_parse_duration("0.5d"), 43200000000000);
    assert_int_equal(must_parse_duration("1.000000000000000000000000000000000000000000"),
                     1000000000);
}

static void only_zero_is_zero(void **state)
{
    (void)state;
    assert_int_equal(must_parse_duration("0"), 0);
    assert_int_equal(must_parse_duration("0.0000000001"), 1);
}

static void bad_durations_are_refused(void **state)
{
    (void)state;
    const char *const bad[] = {
        "",     ".",   "s",     "-1",
        "+1",   " 1",  "1 s",   "1x",
        "1e3",  "nan", "inf",   "1.2.3",
        "0x10", "1h5", "4000d", "340282366920938463463374607431768211457",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct error err;
        uint64_t ns;
        assert_false(value_duration(bad[i], &ns, &err));
        assert_contains(err.text, bad[i]);
    }
}

static void numbers_stay_within_their_bounds(void **state)
{
    (void)state;
    struct error err;
    uint64_t number = 0;
    assert_true(value_number("18446744073709551615", 0, UINT64_MAX, &number, &err));
    assert_int_equal(number, UINT64_MAX);
    assert_false(value_number("18446744073709551616", 0, UINT64_MAX, &number, &err));
    assert_true(value_number("010", 1, 10, &number, &err));
    assert_int_equal(number, 10);
    const char *const bad[] = { "", "0", "11", "-1", "1.0", "1x", " 1" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(value_number(bad[i], 1, 10, &number, &err));
        assert_contains(err.text, "from 1 to 10");
    }
}

static void exit_lists_hold_codes_and_ranges(void **state)
{
    (void)state;
    struct error err;
    bool listed[256] = { false };
    assert_true(value_exit_list("1,3-5,255", listed, &err));
    for (int code = 0; code < 256; code++)
        assert_int_equal(listed[code], code == 1 || (code >= 3 && code <= 5) || code == 255);
    const char *const bad[] = { "", ",", "1,", "1,,2", "256", "5-3", "1-", "-1", "1-2-3", "1 2" };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(value_exit_list(bad[i], listed, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_exact_in_every_unit),
        cmocka_unit_test(only_zero_is_zero),
        cmocka_unit_test(bad_durations_are_refused),
        cmocka_unit_test(numbers_stay_within_their_bounds),
        cmocka_unit_test(exit_lists_hold_codes_and_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
