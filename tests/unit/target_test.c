#include "schedules/target.h"

#include "tests/unit/samples.h"

static void assert_list(const string_list *list, const char *expected)
{
    char joined[256] = "", *end = joined;
    VEC_EACH(text, list)
        end = stpcpy(stpcpy(end, end == joined ? "" : " "), *text);
    assert_string_equal(joined, expected);
}

static void only_listed_values_are_captured(void **state)
{
    (void)state;
    AUTO(target_free) struct target target = { 0 };
    target_capture_env(&target,
                       (char *[]){ "TOKEN=secret", "LANG=C", "LC_TOKEN=secret", "LC_ALL=C",
                                   "TMPDIR=/x", "RACEFUZZ_STDOUT=y", "_=/bin/z", "no value", "=x",
                                   "TOKEN=again", "LANG=again", "TOK=", NULL });
    assert_list(&target.env, "LANG=C LC_ALL=C");
    assert_list(&target.env_names, "TOKEN LC_TOKEN TOK");
}

static void given_values_win_and_the_last_of_them_counts(void **state)
{
    (void)state;
    AUTO(target_free) struct target target = { 0 };
    VEC_PUSH(&target.env, must_strdup("LANG=first"));
    VEC_PUSH(&target.env, must_strdup("TMPDIR=/given"));
    VEC_PUSH(&target.env, must_strdup("LANG=last"));
    VEC_PUSH(&target.env, must_strdup("MODE=a=b"));
    target_capture_env(&target, (char *[]){ "LANG=C", "MODE=c", "HOME=/h", NULL });
    assert_list(&target.env, "LANG=last TMPDIR=/given MODE=a=b");
    assert_list(&target.env_names, "HOME");
}

static void another_environment_gives_the_same_names_in_the_same_order(void **state)
{
    (void)state;
    struct target original = { 0 };
    target_capture_env(&original, (char *[]){ "A=1", "TZ=UTC", "B=2", "C=3", NULL });
    AUTO(target_free) struct target target = { 0 };
    target_copy(&target, &original);
    target_free(&original);
    AUTO(string_list_free) string_list env = { 0 };
    target_build_env(&target, (char *[]){ "C=9", "BB=8", "B", "TZ=CET", "A=7", NULL }, &env);
    assert_list(&env, "TZ=UTC A=7 B~= C=9");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_listed_values_are_captured),
        cmocka_unit_test(given_values_win_and_the_last_of_them_counts),
        cmocka_unit_test(another_environment_gives_the_same_names_in_the_same_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
