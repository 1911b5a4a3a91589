/* A result as JUnit XML: a test case for each finding, and one for the command itself where those
 * would not tell how it went. It keeps to what Ant's schema and Jenkins's both allow. */
#include <time.h>

#include "daemon/report/formats.h"
#include "daemon/report/location.h"
#include "daemon/report/markup.h"
#include "daemon/report/report.h"

static bool is_skipped(enum standing standing)
{
    return standing == STANDING_IGNORED || standing == STANDING_NO_LONGER_APPLIES;
}

static void open_case(FILE *out, const struct target *target, const char *name, double seconds)
{
    markup_put(out, "    <testcase classname=\"racefuzz%s%s\" name=\"%s\" time=\"%.3f\">",
               target ? "." : "", target ? basename(target->path) : "", name, seconds);
}

static void write_failure(FILE *out, const struct result *result, const struct result_entry *entry)
{
    const struct finding *finding = &entry->finding;
    AUTO_FREE char *headline = location_headline(finding);
    AUTO_FREE char *verdict = result_entry_verdict(entry);
    AUTO_FREE char *command = report_shared_command(&finding->target);
    AUTO_FREE char *replay = result_replay_command(result, finding);
    struct transcript transcript;
    report_finding(transcript_open(&transcript), finding);
    AUTO_FREE char *report = transcript_close(&transcript);
    markup_put(out, "<failure type=\"%s\" message=\"%s\">", failure_kind_name(finding->kind),
               headline);
    markup_lines(out, report);
    markup_put(out, "\nstatus: %s\ncommand: %s\nreplay: %s\n</failure>", verdict, command, replay);
}

/* CI services follow a case by its name, so that has no addresses, counts or lines in it. */
static void write_entry(FILE *out, const struct result *result, const struct result_entry *entry)
{
    const struct finding *finding = &entry->finding;
    AUTO_FREE char *name = must_format("%s %s", failure_kind_name(finding->kind), finding->id);
    AUTO_FREE char *verdict = result_entry_verdict(entry);
    bool was_found_now = result->progress != NULL;
    open_case(out, &finding->target, name, was_found_now ? finding->first_seconds : entry->seconds);
    if (standing_fails(entry->standing))
        write_failure(out, result, entry);
    else if (is_skipped(entry->standing))
        markup_put(out, "<skipped message=\"%s\"/>", verdict);
    fputs("</testcase>\n", out);
}

static void write_own_case(FILE *out, const struct result *result, const char *summary,
                           double seconds)
{
    open_case(out, result->target, result->command, seconds);
    if (result->error) {
        markup_put(out, "<error type=\"error\" message=\"%s\"/>", result->error);
    } else if (result_is_untested(result)) {
        AUTO_FREE char *first_line = must_format("%.*s", (int)strcspn(summary, "\n"), summary);
        markup_put(out, "<skipped message=\"%s\">", first_line);
        markup_lines(out, summary);
        fputs("</skipped>", out);
    }
    fputs("</testcase>\n", out);
}

static void open_suite(FILE *out, const struct result *result, bool has_own_case, double seconds)
{
    size_t skipped = has_own_case && !result->error && result_is_untested(result);
    VEC_EACH(entry, &result->entries)
        skipped += is_skipped(entry->standing);
    char started[32];
    strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%S",
             gmtime_r(&(time_t){ time(NULL) - (time_t)seconds }, &(struct tm){ 0 }));
    markup_put(out,
               "  <testsuite id=\"0\" package=\"racefuzz\" name=\"racefuzz %s\" "
               "hostname=\"localhost\" timestamp=\"%s\" time=\"%.3f\" tests=\"%zu\" "
               "failures=\"%zu\" errors=\"%d\" skipped=\"%zu\">\n    <properties>\n",
               result->command, started, seconds, result->entries.len + has_own_case,
               result_count_failures(result), result->error != NULL, skipped);
    AUTO_FREE char *command = result->target ? report_shared_command(result->target) : NULL;
    if (command)
        markup_put(out, "      <property name=\"command\" value=\"%s\"/>\n", command);
    fputs("    </properties>\n", out);
}

void junit_report_write(FILE *out, const struct result *result)
{
    bool has_own_case = result->error || result->entries.len == 0 ||
                        (result->progress && result_count_failures(result) == 0);
    double seconds = 0;
    VEC_EACH(entry, &result->entries)
        seconds += entry->seconds;
    seconds = result->progress ? result->progress->seconds : seconds;
    AUTO_FREE char *summary = result_summary(result);

    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n", out);
    open_suite(out, result, has_own_case, seconds);
    VEC_EACH(entry, &result->entries)
        write_entry(out, result, entry);
    if (has_own_case)
        write_own_case(out, result, summary, seconds);
    fputs("    <system-out>", out);
    markup_lines(out, summary);
    VEC_EACH(entry, &result->entries)
        if (entry->standing == STANDING_NOT_SEEN) /* a case that passes can hold no text */
            markup_put(out, "\n%s: %s", entry->finding.id, entry->remark ?: "not seen");
    fputs("</system-out>\n    <system-err/>\n  </testsuite>\n</testsuites>\n", out);
}
