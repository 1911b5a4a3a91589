/* Any bytes as a file to import. What is accepted must come back from its export unchanged, and
 * goes through every report, in which none of its text may turn into markup or a control. */
#include <assert.h>

#include "daemon/report/exchange.h"
#include "daemon/report/formats.h"
#include "daemon/report/report.h"
#include "schedules/finding_json.h"
#include "schedules/secrets.h"
#include "tests/unit/samples.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t len, size_t room);

/* Few changes of bytes leave JSON, so most inputs get one value changed instead. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t len, size_t room, unsigned seed)
{
    uint64_t rng = seed;
    json_auto_t *json = mix_below(&rng, 2) ? json_loadb((char *)bytes, len, 0, NULL) : NULL;
    if (!json)
        return LLVMFuzzerMutate(bytes, len, room);
    sample_spoil_value(&rng, json);
    return MIN(json_dumpb(json, (char *)bytes, room, JSON_COMPACT), room);
}

static void check_export(const struct finding *finding)
{
    struct transcript transcript;
    exchange_print(transcript_open(&transcript)->file, finding);
    AUTO_FREE char *text = transcript_close(&transcript);
    AUTO(corpus_findings_free) finding_list again = { 0 };
    struct error err;
    assert(exchange_parse(text, strlen(text), &again, &err) && again.len == 1);
    json_auto_t *before = finding_to_json(finding);
    json_auto_t *after = finding_to_json(again.items);
    assert(json_equal(json_object_get(before, "schedule"), json_object_get(after, "schedule")));
    assert(json_equal(json_object_get(before, "target"), json_object_get(after, "target")));
}

static void check_plain(const char *text)
{
    assert(json_is_utf8(text));
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        assert((*at >= ' ' && *at != 0x7f) || *at == '\n');
}

/* The seeds are full of this tag, and no report has one of its own. */
static void check_markup(const char *text)
{
    assert(!strstr(text, "<X"));
}

static void check_json(const char *text)
{
    json_auto_t *json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    assert(json);
}

static void check_format(result_writer *writer, void (*check)(const char *),
                         const struct result *result)
{
    struct transcript transcript;
    writer(transcript_open(&transcript)->file, result);
    AUTO_FREE char *text = transcript_close(&transcript);
    check_plain(text);
    check(text);
}

static void check_reports(struct finding *finding, enum standing standing)
{
    struct transcript transcript;
    report_finding(transcript_open(&transcript), finding);
    report_target(&transcript.terminal, &finding->target);
    AUTO_FREE char *text = transcript_close(&transcript);
    check_plain(text);

    secrets_mask_finding(finding, (char *[]){ "HOME=/home/somebody", "KEY=ready to go", NULL });
    AUTO(result_free) struct result result = { .command = "regress", .corpus = finding->summary };
    struct error err;
    assert(result_add(&result, finding, standing, finding->output, &err));
    check_format(json_report_write, check_json, &result);
    check_format(sarif_report_write, check_json, &result);
    check_format(junit_report_write, check_markup, &result);
    check_format(html_report_write, check_markup, &result);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    AUTO(corpus_findings_free) finding_list findings = { 0 };
    struct error err;
    if (!exchange_parse((const char *)bytes, len, &findings, &err)) {
        check_plain(err.text);
        return 0;
    }
    VEC_EACH(finding, &findings) {
        check_export(finding);
        check_reports(finding, len % (STANDING_NO_LONGER_APPLIES + 1));
    }
    return 0;
}
