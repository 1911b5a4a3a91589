/* A result as one self-contained page, which has no script. */
#include "daemon/report/coverage_chart.h"
#include "daemon/report/formats.h"
#include "daemon/report/html_finding.h"
#include "daemon/report/location.h"
#include "daemon/report/markup.h"
#include "daemon/report/report.h"
#include "daemon/report/timeline.h"

static const char own_style[] = ".lines{white-space:pre-line}.index{margin-top:20px}\n"
                                ".index td:first-child{white-space:nowrap}\n"
                                ".index td:last-child{min-width:6.5em}\n";

static const char *tone_of(const struct result *result)
{
    if (result->error || result_count_failures(result))
        return "bad";
    return result_is_untested(result) ? "warn" : "good";
}

/* The first line of a search's summary, up to its figures. */
static char *title_of(const struct result *result, const char *summary)
{
    if (result->entries.len == 1 && !result->error)
        return location_headline(&result->entries.items[0].finding);
    int len = (int)strcspn(summary, "(\n");
    return must_format("%.*s", len - (summary[len] == '('), summary);
}

static void write_index(FILE *out, const struct result *result)
{
    fputs("<table class=\"index\"><tr><th>Finding</th><th>Summary</th><th>Status</th></tr>\n", out);
    VEC_EACH(entry, &result->entries) {
        const struct finding *finding = &entry->finding;
        AUTO_FREE char *headline = location_headline(finding);
        AUTO_FREE char *verdict = result_entry_verdict(entry);
        markup_put(out, "<tr><td><a class=\"mono\" href=\"#f%zu\">%s</a><br>%s</td><td>",
                   (size_t)(entry - result->entries.items), finding->id,
                   failure_kind_name(finding->kind));
        html_finding_put_prose(out, headline);
        markup_put(out, "<br><span class=\"faint\">%s</span></td><td class=\"%s\">%s</td></tr>\n",
                   basename(finding->target.path), html_finding_tone(entry->standing), verdict);
    }
    fputs("</table>\n", out);
}

static void write_search(FILE *out, const struct result *result, const char *summary)
{
    if (result->progress) {
        fputs("<p class=\"lines faint\">", out);
        markup_lines(out, summary);
        fputs("</p>\n", out);
    }
    if (result->coverage)
        coverage_chart_write(out, result->coverage, "ended");
}

static void write_overview(FILE *out, const struct result *result, const char *title,
                           const char *summary)
{
    markup_put(out, "<header><p class=\"faint\">racefuzz %s</p><h1 class=\"%s\">%s</h1>\n",
               result->command, tone_of(result), title);
    AUTO_FREE char *command = result->target ? report_shared_command(result->target) : NULL;
    if (command)
        markup_put(out, "<pre class=\"panel paste\">%s</pre>\n", command);
    if (result->error)
        markup_put(out, "<p class=\"bad\">It ended with an error: %s</p>\n", result->error);
    fputs("</header>\n", out);
    if (result->entries.len)
        write_index(out, result);
    const char *rest = summary + strlen(title);
    write_search(out, result, rest + strspn(rest, " \n"));
}

void html_report_write(FILE *out, const struct result *result)
{
    AUTO_FREE char *summary = result_summary(result);
    AUTO_FREE char *title = title_of(result, summary);
    AUTO_FREE char *tab = must_format("%s - racefuzz", title);
    AUTO_FREE char *style = must_format("%s%s%s%s", timeline_style, coverage_chart_style,
                                        html_finding_style, own_style);
    markup_page_begin(out, &(struct markup_page){ .title = tab, .style = style });
    /* A lone finding is what the reader came for, so it goes first. */
    bool is_lone = result->entries.len == 1 && !result->error;
    if (!is_lone)
        write_overview(out, result, title, summary);
    VEC_EACH(entry, &result->entries)
        html_finding_write(out, result, entry);
    if (is_lone && result->progress) {
        fputs("<h2>The search</h2>\n", out);
        write_search(out, result, summary);
    }
    markup_page_end(out);
}
