#include "daemon/report/progress.h"

#include "daemon/report/text.h"
#include "schedules/json_field.h"

#define FIRST_PLAIN_LINE_SECONDS 2.0
#define QUIET_SECONDS 3.0          /* with the first plain line's own wait, five */
#define MAX_PLAIN_GAP_SECONDS 60.0 /* some CI services end a job that stays silent */

static struct short_text rate_of(const struct campaign_progress *progress)
{
    double rate = progress->seconds > 0 ? (double)progress->runs / progress->seconds : 0;
    if (rate >= 10)
        return text_count((uint64_t)rate);
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.2f", rate);
    return result;
}

static char *status_of(const struct campaign_progress *progress)
{
    if (progress->is_live)
        return must_format("%s: %s live run%s, %u finding%s, %s blocks seen",
                           text_seconds(progress->seconds).text, text_count(progress->runs).text,
                           text_plural(progress->runs), progress->findings,
                           text_plural(progress->findings), text_count(progress->blocks).text);
    return must_format("%s: %s run%s (%s/s), %u finding%s, %s/%s pairs in both orders",
                       text_seconds(progress->seconds).text, text_count(progress->runs).text,
                       text_plural(progress->runs), rate_of(progress).text, progress->findings,
                       text_plural(progress->findings), text_count(progress->pairs_reversed).text,
                       text_count(progress->pairs).text);
}

struct progress_line progress_line_beside_program(struct terminal *terminal)
{
    return (struct progress_line){ terminal, .is_plain = true, .last_seconds = QUIET_SECONDS };
}

void progress_line_update(struct progress_line *line, const struct campaign_progress *progress)
{
    AUTO_FREE char *status = status_of(progress);
    progress_line_show(line, progress->seconds, status);
}

void progress_line_show(struct progress_line *line, double seconds, const char *status)
{
    struct terminal *terminal = line->terminal;
    double gap = MIN(MAX(line->last_seconds, FIRST_PLAIN_LINE_SECONDS), MAX_PLAIN_GAP_SECONDS);
    if (terminal->interactive && !line->is_plain) {
        /* A line that wraps cannot be erased, and some terminals wrap on the last column. */
        terminal_measure(terminal);
        AUTO_FREE char *shown = text_clip(status, terminal->columns - 1);
        terminal_erase_line(terminal);
        terminal_put(terminal, STYLE_PLAIN, "%s", shown);
        line->drawn = true;
    } else if (seconds >= line->last_seconds + gap) {
        terminal_line(terminal, STYLE_PLAIN, "%s", status);
        line->last_seconds = seconds;
    }
    terminal_flush(terminal);
}

void progress_line_clear(struct progress_line *line)
{
    if (!line->drawn)
        return;
    terminal_erase_line(line->terminal);
    terminal_flush(line->terminal);
    line->drawn = false;
}

void progress_line_note(struct progress_line *line, const char *text)
{
    progress_line_clear(line);
    terminal_line(line->terminal, STYLE_WARNING, "note: %s", text);
    terminal_flush(line->terminal);
}

static void print_verdict(struct terminal *out, const struct campaign_progress *progress)
{
    if (progress->findings > 0)
        terminal_put(out, STYLE_BAD, "%u finding%s", progress->findings,
                     text_plural(progress->findings));
    else if (progress->concurrent && progress->ignored > 0)
        terminal_put(out, STYLE_GOOD, "no new failure found");
    else if (progress->concurrent)
        terminal_put(out, STYLE_GOOD, "no failure found");
    else
        terminal_put(out, STYLE_WARNING, "nothing was tested");
    terminal_put(out, STYLE_PLAIN, " in %s run%s and %s (%s runs a second",
                 text_count(progress->runs).text, text_plural(progress->runs),
                 text_seconds(progress->seconds).text, rate_of(progress).text);
    if (progress->workers > 1)
        terminal_put(out, STYLE_PLAIN, ", %u workers", progress->workers);
    if (progress->restart)
        terminal_put(out, STYLE_PLAIN, ", restarted by %s", progress->restart);
    terminal_line(out, STYLE_PLAIN, ")");
}

static void print_coverage(struct terminal *out, const struct campaign_progress *progress)
{
    terminal_put(out, STYLE_PLAIN, "%u thread%s; ", progress->threads,
                 text_plural(progress->threads));
    if (progress->is_live) {
        terminal_put(out, STYLE_PLAIN, "live engine; %s block%s seen to execute",
                     text_count(progress->blocks).text, text_plural(progress->blocks));
        if (progress->pairs)
            terminal_put(out, STYLE_PLAIN, "; aimed at %s conflicting pair%s",
                         text_count(progress->pairs).text, text_plural(progress->pairs));
        terminal_newline(out);
        return;
    }
    if (progress->pairs == 0) {
        terminal_line(out, STYLE_PLAIN, "no conflicting operations seen");
        return;
    }
    terminal_line(out, STYLE_PLAIN,
                  "%s of %s conflicting pair%s seen in both orders; the last new one came %s ago",
                  text_count(progress->pairs_reversed).text, text_count(progress->pairs).text,
                  text_plural(progress->pairs),
                  text_seconds(progress->seconds - progress->last_new_seconds).text);
}

static void print_set_aside(struct terminal *out, uint64_t count, const char *why)
{
    if (count > 0)
        terminal_line(out, STYLE_WARNING, "%s failure%s set aside: %s", text_count(count).text,
                      text_plural(count), why);
}

void progress_print_summary(struct terminal *out, const struct campaign_progress *progress)
{
    print_verdict(out, progress);
    if (progress->concurrent)
        print_coverage(out, progress);
    else if (progress->findings == 0 && progress->has_served)
        terminal_line(out, STYLE_PLAIN, "no traffic reached any of the server's slowdowns");
    else if (progress->findings == 0)
        terminal_line(out, STYLE_PLAIN, "%s",
                      progress->runs && progress->threads < 2
                          ? "the program never had a second thread or a timer"
                          : "the search ended before the first run did");
    if (progress->earlier_runs > 0)
        terminal_line(out, STYLE_PLAIN,
                      "resumed from the corpus: %s runs and %s on this build in all",
                      text_count(progress->earlier_runs + progress->runs).text,
                      text_seconds(progress->earlier_seconds + progress->seconds).text);
    if (progress->ignored > 0)
        terminal_line(out, STYLE_WARNING, "%u ignored finding%s met", progress->ignored,
                      text_plural(progress->ignored));
    print_set_aside(out, progress->unconfirmed, "not seen again in a fresh process");
    print_set_aside(out, progress->over_stall, "a thread was held for longer than --max-stall");
    if (*progress->proof || progress->is_exhausted)
        terminal_line(out, STYLE_PLAIN, "%s%s", progress->is_exhausted ? "ended early: " : "",
                      *progress->proof ? progress->proof : "nothing is left to try");
}

json_t *progress_to_json(const struct campaign_progress *progress)
{
    json_t *json = json_object();
    json_object_set_new(json, "runs", json_count(progress->runs));
    json_object_set_new(json, "seconds", json_real(progress->seconds));
    json_object_set_new(json, "earlier_runs", json_count(progress->earlier_runs));
    json_object_set_new(json, "earlier_seconds", json_real(progress->earlier_seconds));
    json_object_set_new(json, "ignored_count", json_count(progress->ignored));
    json_object_set_new(json, "workers", json_count(progress->workers));
    json_object_set_new(json, "threads", json_count(progress->threads));
    json_object_set_new(json, "concurrent", json_boolean(progress->concurrent));
    json_object_set_new(json, "restart", json_text(progress->restart));
    json_object_set_new(json, "pairs", json_count(progress->pairs));
    json_object_set_new(json, "pairs_reversed", json_count(progress->pairs_reversed));
    json_object_set_new(json, "last_new_seconds", json_real(progress->last_new_seconds));
    json_object_set_new(json, "unconfirmed", json_count(progress->unconfirmed));
    json_object_set_new(json, "over_stall", json_count(progress->over_stall));
    json_object_set_new(json, "analysis_runs", json_count(progress->analysis_runs));
    json_object_set_new(json, "analysis_seconds", json_real(progress->analysis_seconds));
    json_object_set_new(json, "search_runs", json_count(progress->search_runs));
    json_object_set_new(json, "search_seconds", json_real(progress->search_seconds));
    json_object_set_new(json, "proof", json_text(*progress->proof ? progress->proof : NULL));
    return json;
}
