#include "schedules/secrets.h"

#include "tests/unit/checks.h"
#include "tests/unit/samples.h"

static char *const environment[] = {
    "API_TOKEN=ghp_0123456789abcdefghij",
    "DB_PASS=open5",
    "DATABASE_URL=postgres://app:hunter2@db/shop",
    "SIGNING=-----BEGIN-----\nMIIEvQIBADANBgkqhkiG9w0BAQEF\n-----END-----",
    "LEVEL=7",
    "BRANCH=kv_get",
    "PATH=/usr/local/bin:/usr/bin",
    "PWD=/home/ann/project",
    "LANG=en_GB.UTF-8",
    NULL,
};

static void assert_masks(const char *said, const char *expected)
{
    AUTO(finding_free) struct finding finding = sample_finding("0000abcd", "aa", 1);
    free(finding.target.directory);
    finding.target.directory = must_strdup("/home/ann/project");
    target_capture_env(&finding.target, environment);
    free(finding.output);
    finding.output = must_strdup(said);
    free(finding.summary);
    finding.summary = must_strdup(said);
    secrets_mask_finding(&finding, environment);
    assert_string_equal(finding.output, expected);
    assert_string_equal(finding.summary, expected);
}

static void a_value_becomes_its_name(void **state)
{
    (void)state;
    assert_masks("Bearer ghp_0123456789abcdefghij\n", "Bearer ${API_TOKEN}\n");
    assert_masks("-popen5 open5", "-p${DB_PASS} ${DB_PASS}");
    assert_masks("cannot reach postgres://app:hunter2@db/shop", "cannot reach ${DATABASE_URL}");
}

static void a_cut_value_is_masked_too(void **state)
{
    (void)state;
    assert_masks("abcdefghij was refused", "${API_TOKEN} was refused");
    assert_masks("refused: ghp_0123 in main", "refused: ${API_TOKEN} in main");
    assert_masks("bad line MIIEvQIBADANBgkqhkiG9w0BAQEF.", "bad line ${SIGNING}.");
    assert_masks("password hunter2 refused", "password ${DATABASE_URL} refused");
}

static void a_short_value_is_masked_only_beside_its_name(void **state)
{
    (void)state;
    assert_masks("LEVEL=7\nSEA_LEVEL=7, line 7", "LEVEL=${LEVEL}\nSEA_LEVEL=7, line 7");
}

static void what_the_finding_tells_anyway_is_kept(void **state)
{
    (void)state;
    const char *said = "/home/ann/project/kv.c: /usr/local/bin/cc BRANCH=kv_get en_GB.UTF-8";
    assert_masks(said, said);
    assert_masks("", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_becomes_its_name),
        cmocka_unit_test(a_cut_value_is_masked_too),
        cmocka_unit_test(a_short_value_is_masked_only_beside_its_name),
        cmocka_unit_test(what_the_finding_tells_anyway_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
