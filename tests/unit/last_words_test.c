#include "daemon/campaign/last_words.h"

#include "tests/unit/checks.h"

#define GO_STACK "\n\ngoroutine 1 [running]:\nmain.main()\n"

static uint64_t identity_of(const char *errors, int status)
{
    struct last_words words = last_words_find(errors, "", status);
    assert_non_null(words.message);
    free(words.message);
    return words.identity;
}

static void words_count_only_with_the_ending_that_fits(void **state)
{
    (void)state;
    static const struct {
        const char *errors, *output;
        int status;
        enum failure_kind kind;
        const char *message;
    } cases[] = {
        { "panic: runtime error: oh" GO_STACK, "", 2, FAILURE_ASSERT, "panic: runtime error: oh" },
        { "panic: oh" GO_STACK, "", 1, FAILURE_NONE, NULL },
        { "fatal error: no input files\n", "", 2, FAILURE_NONE, NULL },
        { "a.c:3:9: runtime error: oh\n", "", 1, FAILURE_SANITIZER, "a.c:3:9: runtime error: oh" },
        { "", "thread 't' panicked at a.rs:1:2:\noh\n", 101, FAILURE_ASSERT,
          "panicked at a.rs:1:2: oh" },
        { "", "[ RUN ] A.B\na.cc:7: Failure\nValue of: x\n", 1, FAILURE_EXIT,
          "a.cc:7: Failure Value of: x" },
        { "free(): invalid pointer\n", "", LAST_WORDS_ABORTED, FAILURE_HEAP,
          "free(): invalid pointer" },
        { "free(): invalid pointer\n", "", 1, FAILURE_NONE, NULL },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct last_words words =
            last_words_find(cases[i].errors, cases[i].output, cases[i].status);
        AUTO_FREE char *message = words.message;
        assert_int_equal(words.kind, cases[i].kind);
        assert_string_equal(message ? message : "", cases[i].message ? cases[i].message : "");
    }
}

static void values_do_not_make_another_failure_but_places_do(void **state)
{
    (void)state;
    assert_int_equal(identity_of("panic: index out of range [3] with length 2" GO_STACK, 2),
                     identity_of("panic: index out of range [-1] with length 10" GO_STACK, 2));
    assert_int_not_equal(identity_of("a.c:3:9: runtime error: shift exponent 40", 1),
                         identity_of("a.c:4:9: runtime error: shift exponent 40", 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_count_only_with_the_ending_that_fits),
        cmocka_unit_test(values_do_not_make_another_failure_but_places_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
