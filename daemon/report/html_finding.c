#include "daemon/report/html_finding.h"

#include "daemon/report/coverage_chart.h"
#include "daemon/report/location.h"
#include "daemon/report/markup.h"
#include "daemon/report/report.h"
#include "daemon/report/source.h"
#include "daemon/report/stacks.h"
#include "daemon/report/steps.h"
#include "daemon/report/text.h"
#include "daemon/report/timeline.h"
#include "schedules/thread_name.h"

#define CONTEXT_LINES 4
#define OPEN_STACKS 4

/* clang-format off */
const char html_finding_style[] =
    "article:not(:first-child){margin-top:48px;padding-top:32px;border-top:2px solid var(--line)}\n"
    "header p{margin:.4em 0}h1 code{font-size:.9em}\n"
    ".paste{user-select:all;white-space:pre-wrap}\n"
    ".steps{list-style:none;margin:10px 0 0;padding:0}\n"
    ".steps li{display:grid;grid-template-columns:24px minmax(44px,auto) 1fr;gap:0 10px;"
    "padding:7px 8px;border-bottom:1px solid var(--line);scroll-margin:30vh}\n"
    ".steps li>div{display:grid;grid-template-columns:2fr 3fr;gap:0 16px;align-items:baseline}\n"
    ".steps li:target{background:var(--panel)}.steps .line{display:block}\n"
    ".steps .dot{justify-self:start}\n"
    ".dot{display:inline-block;min-width:21px;height:21px;border-radius:11px;text-align:center;"
    "background:var(--lane);color:var(--page);font:700 12px/21px system-ui,sans-serif;"
    "user-select:none}\n"
    ".dot.holds{background:var(--warn)}.dot.fails{background:var(--bad)}\n"
    ".file{padding:0;margin-bottom:12px;overflow:hidden}\n"
    ".file>p{margin:0;padding:7px 14px;border-bottom:1px solid var(--line)}\n"
    ".file td{border:0;padding:0 7px;white-space:pre;vertical-align:middle}\n"
    ".file td:last-child{width:100%}.file .number{user-select:none}.file .dot{margin:1px}\n"
    ".marked{background:#f5b81c26}\n"
    ".stack{margin-bottom:8px}.stack summary div{margin-left:1.05em}\n"
    ".stack ol{list-style:none;margin:8px 0 0 1.2em;padding:0}\n"
    ".stack li{display:flex;flex-wrap:wrap;gap:0 12px}\n"
    ".output{white-space:pre-wrap;max-height:30em}\n"
    "@media (max-width:700px){.steps li>div{grid-template-columns:1fr}h1{font-size:1.25rem}"
    ".file td{padding:0 4px}.file td:first-child{white-space:normal}"
    ".file td:last-child{white-space:pre-wrap;font-size:12px}}\n";
/* clang-format on */

const char *html_finding_tone(enum standing standing)
{
    if (standing_fails(standing))
        return "bad";
    return standing == STANDING_NOT_SEEN ? "good" : "warn";
}

void html_finding_put_prose(FILE *out, const char *text)
{
    for (const char *open, *close;
         (open = strchr(text, '`')) && (close = strchr(open + 1, '`') ?: strrchr(open + 1, '\''));
         text = close + 1) {
        AUTO_FREE char *before = must_format("%.*s", (int)(open - text), text);
        AUTO_FREE char *code = must_format("%.*s", (int)(close - open - 1), open + 1);
        markup_put(out, "%s<code>%s</code>", before, code);
    }
    markup_put(out, "%s", text);
}

static void write_header(FILE *out, const struct result *result, const struct result_entry *entry)
{
    const struct finding *finding = &entry->finding;
    AUTO_FREE char *headline = location_headline(finding);
    AUTO_FREE char *verdict = result_entry_verdict(entry);
    AUTO_FREE char *replay = result_replay_command(result, finding);
    struct transcript transcript;
    report_figures(transcript_open(&transcript), finding);
    AUTO_FREE char *figures = transcript_close(&transcript);

    markup_put(out,
               "<header><p><span class=\"badge bad\">%s</span> <code>%s</code> "
               "<span class=\"faint\">in</span> %s &middot; <b class=\"%s\">%s</b></p>\n<h1>",
               failure_kind_name(finding->kind), finding->id, basename(finding->target.path),
               html_finding_tone(entry->standing), verdict);
    html_finding_put_prose(out, headline);
    fputs("</h1>\n<p class=\"faint\">", out);
    markup_lines(out, figures);
    markup_put(out, "</p>\n<pre class=\"panel paste\">%s</pre></header>\n", replay);
}

static void write_dot(FILE *out, const step_list *steps, const struct step *step)
{
    markup_put(out, "<span class=\"dot %s %s\">%zu</span>", timeline_colour(step->place->thread),
               timeline_mood(step), (size_t)(step - steps->items) + 1);
}

static bool is_at(const struct place *place, const struct source_file *file, uint32_t line)
{
    const struct frame *frame = call_stack_own_frame(&place->stack);
    return frame && frame->line == line && frame->file && strcmp(frame->file, file->name) == 0;
}

static const char *line_at(const source_list *files, const struct place *place)
{
    VEC_EACH(file, files)
        VEC_EACH(line, &file->lines)
            if (is_at(place, file, line->number))
                return line->text + strspn(line->text, " ");
    return NULL;
}

static void write_steps(FILE *out, const step_list *steps, const source_list *files,
                        const char *anchor)
{
    fputs("<ol class=\"steps\">\n", out);
    VEC_EACH(step, steps) {
        const struct frame *frame = call_stack_own_frame(&step->place->stack);
        AUTO_FREE char *location = location_of_frame(frame);
        markup_put(out, "<li id=\"%s-%zu\">", anchor, (size_t)(step - steps->items) + 1);
        write_dot(out, steps, step);
        markup_put(out, "<span class=\"thread %s\">%s</span><div><span class=\"%s\">",
                   timeline_colour(step->place->thread), thread_name_of(step->place->thread).text,
                   step->is_hold      ? "warn"
                   : step->is_failure ? "bad"
                                      : "");
        html_finding_put_prose(out, step->detail);
        markup_put(out,
                   "</span><span><code class=\"line\">%s</code><code class=\"faint\">%s%s%s</code>"
                   "</span></div></li>\n",
                   line_at(files, step->place), location, frame && frame->function ? " in " : "",
                   frame ? frame->function : NULL);
    }
    fputs("</ol>\n", out);
}

static void write_source(FILE *out, const struct source_file *file, const step_list *steps)
{
    markup_put(out, "<div class=\"panel file mono\"><p>%s</p><div class=\"scroll\"><table>\n",
               file->path);
    VEC_EACH(line, &file->lines) {
        if (line > file->lines.items && line->number > line[-1].number + 1)
            fputs("<tr><td></td><td class=\"number faint\">&#8942;</td><td></td></tr>\n", out);
        markup_put(out, "<tr class=\"%s\"><td>", line->is_marked ? "marked" : "");
        VEC_EACH(step, steps)
            if (is_at(step->place, file, line->number))
                write_dot(out, steps, step);
        markup_put(out, "</td><td class=\"number faint\">%u</td><td>%s</td></tr>\n", line->number,
                   line->text);
    }
    fputs("</table></div></div>\n", out);
}

static void write_frames(FILE *out, const call_stack *stack)
{
    AUTO_VEC stack_rows rows = stacks_fold(stack);
    fputs("<ol class=\"mono\">\n", out);
    VEC_EACH(row, &rows) {
        const struct frame *frame = row->frame;
        AUTO_FREE char *location = location_of_frame(frame);
        if (!frame) {
            markup_put(out, "<li class=\"faint\">&hellip; %zu %s frame%s</li>\n", row->folded,
                       row->kind, text_plural(row->folded));
            continue;
        }
        markup_put(out, "<li class=\"%s\">", frame->runtime ? "faint" : "");
        if (frame->function)
            markup_put(out, "<span>%s</span> ", frame->function);
        markup_put(out, "<span class=\"%s\" title=\"%s\">%s%s</span></li>\n",
                   frame->function ? "faint" : "", frame->file, location,
                   frame->inlined ? ", inlined" : "");
    }
    fputs("</ol>", out);
}

static void write_crowd(FILE *out, const struct crowd *crowd, bool fails)
{
    AUTO_FREE char *names = crowd_names(crowd);
    markup_put(out,
               "<b class=\"%s\" style=\"color:var(--lane)\">%s</b> <span class=\"%s\">%s</span>%s",
               timeline_colour(crowd->place->thread), names, fails ? "bad" : "",
               crowd->place->state, crowd->place->detail ? ": " : "");
    html_finding_put_prose(out, crowd->place->detail ?: "");
}

static void write_stacks(FILE *out, const struct finding *finding)
{
    AUTO(crowd_list_free) crowd_list crowds = stacks_crowds(finding);
    if (crowds.len)
        fputs("<h2>Threads at the failure</h2>\n", out);
    for (size_t first = 0, next = 1; first < crowds.len; first = next++) {
        const struct crowd *crowd = &crowds.items[first];
        markup_put(out, "<details class=\"panel stack\"%s><summary>",
                   crowd->stack <= OPEN_STACKS ? " open" : "");
        write_crowd(out, crowd, first == 0);
        for (; next < crowds.len && crowds.items[next].stack == crowd->stack; next++) {
            fputs("<div>", out);
            write_crowd(out, &crowds.items[next], false);
            fputs("</div>", out);
        }
        fputs("</summary>", out);
        write_frames(out, &crowd->place->stack);
        fputs("</details>\n", out);
    }
}

static void write_text(FILE *out, const char *heading, const char *text)
{
    if (!text || !*text)
        return;
    markup_put(out, "<h2>%s</h2>\n<pre class=\"panel output\">", heading);
    markup_lines(out, text);
    fputs("</pre>\n", out);
}

void html_finding_write(FILE *out, const struct result *result, const struct result_entry *entry)
{
    const struct finding *finding = &entry->finding;
    AUTO_FREE char *anchor = must_format("f%td", entry - result->entries.items);
    AUTO_VEC step_list steps = steps_of(finding);
    AUTO(source_list_free) source_list files = source_read(finding, CONTEXT_LINES);
    markup_put(out, "<article id=\"%s\">", anchor);
    write_header(out, result, entry);
    if (steps.len) {
        fputs("<h2>What happened, in order</h2>\n", out);
        timeline_write_steps(out, finding, anchor);
        write_steps(out, &steps, &files, anchor);
    }
    if (finding->spans.len) {
        fputs("<h2>The threads in real time</h2>\n", out);
        timeline_write_spans(out, finding);
    }
    if (files.len)
        fputs("<h2>Source</h2>\n", out);
    VEC_EACH(file, &files)
        write_source(out, file, &steps);
    write_stacks(out, finding);
    write_text(out, "The end of the program's output", finding->output);
    if (!result->coverage)
        coverage_chart_write(out, &finding->coverage, "found");
    AUTO_FREE char *target = report_shared_target(&finding->target);
    write_text(out, "What a replay runs", target);
    fputs("</article>\n", out);
}
