#include "daemon/report/text.h"

#include <math.h>

#include "schedules/base/mix.h"
#include "tests/unit/checks.h"

static void assert_gives(char *result, const char *expected)
{
    assert_string_equal(result, expected);
    free(result);
}

static void ordinary_text_is_untouched(void **state)
{
    (void)state;
    assert_gives(text_escape("größe 日本語 🧵 a\\b 100%"),
                 "größe 日本語 🧵 a\\b 100%");
}

static void controls_are_spelt_out(void **state)
{
    (void)state;
    assert_gives(text_escape("a\033[2Jb\r\n\t\a\x7f"), "a\\x1b[2Jb\\x0d\\n\\t\\x07\\x7f");
    assert_gives(text_escape("\xc2\x9b"), "\\u{9b}");
    assert_gives(text_escape("\xe2\x80\xae x \xe2\x80\xac"), "\\u{202e} x \\u{202c}");
    assert_gives(text_escape("\xe2\x81\xa6 x \xe2\x81\xa9"), "\\u{2066} x \\u{2069}");
    assert_gives(text_escape("\xf3\xa0\x81\x81"), "\\u{e0041}");
}

static void invalid_utf8_is_spelt_out(void **state)
{
    (void)state;
    assert_gives(text_escape("\x9b\xff"), "\\x9b\\xff");
    assert_gives(text_escape("\xc0\x9b"), "\\xc0\\x9b");                   /* ESC, overlong */
    assert_gives(text_escape("\xed\xa0\x80"), "\\xed\\xa0\\x80");          /* a surrogate */
    assert_gives(text_escape("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80"); /* past U+10FFFF */
    assert_gives(text_escape("\xe2\x82"), "\\xe2\\x82");                   /* cut short */
}

static void any_bytes_become_inert_in_one_pass(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int round = 0; round < 20000; round++) {
        char bytes[16] = { 0 };
        for (size_t i = 0; i < sizeof bytes - 1; i++)
            bytes[i] = (char)(1 + mix_below(&random, 255));
        AUTO_FREE char *escaped = text_escape(bytes), *quoted = text_shell_quote(bytes);
        for (const uint8_t *at = (uint8_t *)escaped; *at; at++)
            assert_false(*at < ' ' || *at == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0));
        assert_gives(text_escape(escaped), escaped);
        assert_gives(text_escape(quoted), quoted);
        assert_int_equal(text_width(escaped), text_width(bytes));
    }
}

static void clipping_counts_columns(void **state)
{
    (void)state;
    assert_gives(text_clip("größe", 5), "größe");
    assert_gives(text_clip("日本語です", 8), "日本...");
    assert_gives(text_clip("ab\033cdef", 8), "ab...");
    assert_gives(text_clip("abcdef", 2), "ab");
}

static void lines_lose_tabs_and_keep_what_follows_nul(void **state)
{
    (void)state;
    assert_gives(text_from_line("a\tb\0c\r", 6), "a   b\\x00c");
}

static void words_are_quoted_only_when_needed(void **state)
{
    (void)state;
    assert_gives(text_shell_quote("./out/race-1.db"), "./out/race-1.db");
    assert_gives(text_shell_quote(""), "''");
    assert_gives(text_shell_quote("it's $HOME"), "'it'\\''s $HOME'");
    assert_gives(text_shell_quote("a\n1'\\"), "$'a\\0121\\047\\134'");
}

static void figures_read_easily(void **state)
{
    (void)state;
    assert_string_equal(text_count(999).text, "999");
    assert_string_equal(text_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(text_seconds(0.06).text, "0.06 s");
    assert_string_equal(text_seconds(200).text, "3 min 20 s");
    assert_string_equal(text_seconds(29100).text, "8 h 5 min");
    assert_string_equal(text_seconds(NAN).text, "0.00 s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_text_is_untouched),
        cmocka_unit_test(controls_are_spelt_out),
        cmocka_unit_test(invalid_utf8_is_spelt_out),
        cmocka_unit_test(any_bytes_become_inert_in_one_pass),
        cmocka_unit_test(clipping_counts_columns),
        cmocka_unit_test(lines_lose_tabs_and_keep_what_follows_nul),
        cmocka_unit_test(words_are_quoted_only_when_needed),
        cmocka_unit_test(figures_read_easily),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
