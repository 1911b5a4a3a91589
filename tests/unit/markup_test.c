#include "daemon/report/markup.h"

#include "daemon/report/terminal.h"
#include "schedules/base/memory.h"
#include "tests/unit/checks.h"

static void assert_wrote(struct transcript *transcript, const char *expected)
{
    AUTO_FREE char *text = transcript_close(transcript);
    assert_string_equal(text, expected);
}

static void only_the_format_is_markup(void **state)
{
    (void)state;
    struct transcript transcript;
    markup_put(transcript_open(&transcript)->file, "<a b=\"%s\">%d %zu %.1f%% %04lx %s</a>",
               "<&>\"'%s", -1, SIZE_MAX, 2.25, 255UL, "\033\n\xff\xef\xbf\xbf");
    assert_wrote(&transcript, "<a b=\"&lt;&amp;&gt;&quot;&#39;%s\">-1 18446744073709551615 2.2% "
                              "00ff \\x1b\\n\\xff\\u{ffff}</a>");
}

static void lines_keep_their_breaks(void **state)
{
    (void)state;
    struct transcript transcript;
    markup_lines(transcript_open(&transcript)->file, "a\tb\r\n\n]]>\rc");
    assert_wrote(&transcript, "a   b\n\n]]&gt;\\x0dc");
}

static char *page_with(const char *script)
{
    struct transcript transcript;
    FILE *out = transcript_open(&transcript)->file;
    markup_page_begin(out, &(struct markup_page){ .title = "</title>", .script = script });
    markup_page_end(out);
    return transcript_close(&transcript);
}

static void a_page_allows_only_its_own_script(void **state)
{
    (void)state;
    AUTO_FREE char *plain = page_with(NULL);
    assert_contains(plain, "default-src 'none'");
    assert_contains(plain, "<title>&lt;/title&gt;</title>");
    assert_lacks(plain, "script");

    AUTO_FREE char *page = page_with("go()");
    AUTO_FREE char *other = page_with("go()");
    AUTO_FREE char *nonce = must_format("nonce=\"%.16s\"", strstr(page, "'nonce-") + 7);
    assert_contains(page, nonce);
    assert_lacks(other, nonce);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_format_is_markup),
        cmocka_unit_test(lines_keep_their_breaks),
        cmocka_unit_test(a_page_allows_only_its_own_script),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
