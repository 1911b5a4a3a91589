#include "schedules/json_field.h"

#include "tests/unit/samples.h"

static void validity_agrees_with_jansson(void **state)
{
    (void)state;
    static const uint8_t edges[] = { 0,    0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0,
                                     0xc1, 0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xff };
    const size_t n = COUNT_OF(edges);
    for (size_t i = 0; i < n * n * n * n; i++) {
        uint8_t bytes[] = { edges[i % n], edges[i / n % n], edges[i / n / n % n],
                            edges[i / n / n / n], 0 };
        json_auto_t *theirs = json_string((char *)bytes);
        assert_int_equal(json_is_utf8((char *)bytes), theirs != NULL);
    }
}

static void text_replaces_each_invalid_byte_and_dumps_as_ascii(void **state)
{
    (void)state;
    json_auto_t *json = json_text("a\xff\xc3\xa9\x1b\xe2\x82");
    AUTO_FREE char *text = json_to_text(json);
    assert_string_equal(text, "\"a\\uFFFD\\u00E9\\u001B\\uFFFD\\uFFFD\"");
}

static void any_bytes_and_counts_round_trip(void **state)
{
    (void)state;
    uint64_t rng = 1;
    for (int i = 0; i < 3000; i++) {
        AUTO_FREE char *bytes = sample_bytes(&rng);
        uint64_t count = sample_count(&rng), count_back = 0;
        json_auto_t *json = json_pack("{s:o,s:o}", "b", json_bytes(bytes), "c", json_count(count));
        assert_int_equal(json_is_integer(json_object_get(json, "c")), count >> 53 == 0);
        AUTO_FREE char *text = json_to_text(json);
        struct error err;
        json_auto_t *parsed = json_from_text(text, strlen(text), &err);
        AUTO_FREE char *bytes_back = NULL;
        assert_ok(json_get_bytes(parsed, "b", REQUIRED, &bytes_back, &err), err);
        assert_ok(json_get_u64(parsed, "c", REQUIRED, &count_back, &err), err);
        assert_string_equal(bytes_back, bytes);
        assert_int_equal(count_back, count);
    }
}

static void deep_nesting_and_nul_are_errors(void **state)
{
    (void)state;
    struct error err;
    char deep[100000];
    memset(deep, '[', sizeof deep);
    assert_null(json_from_text(deep, sizeof deep, &err));
    assert_null(json_from_text("[\"\\u0000\"]", 10, &err));
    assert_null(json_from_text(NULL, 0, &err));
    assert_error_says(&err, "not valid JSON");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(validity_agrees_with_jansson),
        cmocka_unit_test(text_replaces_each_invalid_byte_and_dumps_as_ascii),
        cmocka_unit_test(any_bytes_and_counts_round_trip),
        cmocka_unit_test(deep_nesting_and_nul_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
