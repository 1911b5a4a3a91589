#include "schedules/finding_json.h"

#include <math.h>

#include "tests/unit/samples.h"

static char *text_of(const struct finding *finding)
{
    json_auto_t *json = finding_to_json(finding);
    return json_to_text(json);
}

/* Also checks that a second trip changes nothing. */
static struct finding round_trip(const struct finding *finding)
{
    AUTO_FREE char *text = text_of(finding);
    for (const char *at = text; *at; at++)
        assert_in_range(*at, ' ', 0x7f);
    struct error err;
    struct finding back;
    assert_ok(finding_from_text(text, strlen(text), &back, &err), err);
    AUTO_FREE char *again = text_of(&back);
    assert_string_equal(again, text);
    return back;
}

static void report_has_the_published_shape(void **state)
{
    (void)state;
    AUTO(finding_free) struct finding finding = sample_finding("9c41e2a0", "aa", 1);
    AUTO_FREE char *text = text_of(&finding);
    static const char *const parts[] = {
        "{\"id\":\"9c41e2a0\",\"kind\":\"crash\",\"summary\":\"SIGSEGV reading 0x0 in kv_get\",",
        "\"first_run\":4,\"first_seconds\":0.06,\"replays\":{\"tried\":10,\"reproduced\":10},",
        "\"slowdowns\":[{\"thread\":\"T1\",\"stack\":[{\"module\":\"libc.so.6\",",
        "{\"function\":\"kv_get\",\"file\":\"kv.c\",\"line\":24,",
        "\"overtaken_by\":{\"thread\":\"T2\",\"stack\":[",
        "\"threads\":[{\"thread\":\"T1\",\"state\":\"crashed\",\"stack\":[",
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!strstr(text, parts[i]))
            fail_msg("%s lacks %s", text, parts[i]);
    AUTO(finding_free) struct finding back = round_trip(&finding);
    assert_int_equal(back.signature, UINT64_MAX);
    assert_true(back.slowdowns.items[0].was_overtaken);
    assert_string_equal(back.steps.items[0].detail, "reads store[5]");
    assert_true(call_stack_own_frame(&back.threads.items[0].stack)->inlined);
}

static void replace(char **field, const char *bytes)
{
    free(*field);
    *field = must_strdup(bytes);
}

static void paths_and_arguments_survive_any_bytes(void **state)
{
    (void)state;
    static const char odd[] = "/a=\xff\x1b[2J\"\\\xc2\x9b";
    AUTO(finding_free) struct finding finding = sample_finding("9c41e2a0", "aa", 0);
    struct target *target = &finding.target;
    char **fields[] = { &target->path,
                        &target->directory,
                        &target->stdin_path,
                        &target->setup,
                        &target->check,
                        &target->fail_on,
                        VEC_PUSH(&target->argv, NULL),
                        VEC_PUSH(&target->env, NULL),
                        &finding.summary,
                        &finding.output,
                        &finding.threads.items[0].stack.items[1].file };
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        replace(fields[i], odd);
    target->ok_exit[255] = true;
    finding.first_seconds = NAN;

    AUTO(finding_free) struct finding back = round_trip(&finding);
    const char *exact[] = { back.target.path,
                            back.target.directory,
                            back.target.stdin_path,
                            back.target.setup,
                            back.target.check,
                            back.target.fail_on,
                            back.target.argv.items[1],
                            back.target.env.items[0],
                            back.threads.items[0].stack.items[1].file };
    for (size_t i = 0; i < COUNT_OF(exact); i++)
        assert_string_equal(exact[i], odd);
    assert_string_equal(back.summary, "/a=\xef\xbf\xbd\x1b[2J\"\\\xc2\x9b");
    assert_memory_equal(back.target.ok_exit, target->ok_exit, sizeof target->ok_exit);
}

static void spoiled_documents_are_refused_or_make_sense(void **state)
{
    (void)state;
    AUTO(finding_free) struct finding original = sample_finding("9c41e2a0", "aa", 1);
    json_auto_t *json = finding_to_json(&original);
    uint64_t rng = 1;
    for (int i = 0; i < 2000; i++) {
        AUTO_FREE char *text = sample_spoiled_text(&rng, json);
        struct error err = { "" };
        AUTO(finding_free) struct finding finding = { 0 };
        if (finding_from_text(text, strlen(text), &finding, &err)) {
            AUTO_FREE char *again = text_of(&finding);
            finding_free(&finding);
            assert_ok(finding_from_text(again, strlen(again), &finding, &err), err);
        } else {
            assert_error_says(&err, "");
        }
    }
}

static void newer_format_is_refused_before_anything_else(void **state)
{
    (void)state;
    static const char text[] = "{\"id\":7,\"schedule\":{\"format\":9}}";
    struct error err;
    struct finding finding;
    assert_false(finding_from_text(text, strlen(text), &finding, &err));
    assert_error_says(&err, "format 9 is from a newer racefuzz");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(report_has_the_published_shape),
        cmocka_unit_test(paths_and_arguments_survive_any_bytes),
        cmocka_unit_test(spoiled_documents_are_refused_or_make_sense),
        cmocka_unit_test(newer_format_is_refused_before_anything_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
