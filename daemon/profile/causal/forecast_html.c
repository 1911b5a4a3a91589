#include <math.h>

#include "daemon/profile/causal/forecast.h"
#include "daemon/report/markup.h"

/* A plot, in its own pixels. */
enum { WIDTH = 340, HEIGHT = 230, LEFT = 46, RIGHT = 320, TOP = 10, BOTTOM = 190, CAP = 4 };

/* clang-format off */
static const char style[] =
    ".plots{display:grid;grid-template-columns:repeat(auto-fill,minmax(290px,1fr));gap:14px;margin-top:18px}\n"
    "figure{margin:0;min-width:0}figcaption{margin-bottom:4px}\n"
    "figcaption div{overflow:hidden;text-overflow:ellipsis;white-space:nowrap}\n"
    "svg{width:100%;height:auto;display:block}\n"
    ".grid{stroke:var(--line)}.zero{stroke:var(--faint)}\n"
    ".curve,.bar{stroke:var(--accent);fill:none;stroke-width:1.5}.curve{opacity:.4}\n"
    "circle{fill:var(--accent)}\n";
/* clang-format on */

/* In percent. All plots of one progress point share it. */
struct scale {
    int low, high, stride;
};

static double error_of(struct gain gain)
{
    return isnan(gain.error) ? 0 : gain.error;
}

static struct scale choose_scale(const struct study *study, size_t point, const ranking *ranks)
{
    double low = 0, high = 0.05;
    struct gain gain;
    VEC_EACH(rank, ranks) {
        for (unsigned step = 1; step <= STUDY_STEPS; step++) {
            if (study_gain(study, (struct trial_choice){ rank->line, step }, point, &gain)) {
                low = MAX(MIN(low, gain.value - error_of(gain)), -1);
                high = MIN(MAX(high, gain.value + error_of(gain)), 1);
            }
        }
    }
    static const int strides[] = { 1, 2, 5, 10, 20, 50 };
    size_t i = 0;
    while (i + 1 < COUNT_OF(strides) && 100 * (high - low) > 6 * strides[i])
        i++;
    return (struct scale){ (int)floor(100 * low / strides[i]) * strides[i],
                           (int)ceil(100 * high / strides[i]) * strides[i], strides[i] };
}

static double x_of(double speedup)
{
    return LEFT + speedup * (RIGHT - LEFT);
}

static double y_of(struct scale scale, double gain)
{
    double part = (100 * gain - scale.low) / (scale.high - scale.low);
    return BOTTOM - MIN(MAX(part, 0), 1) * (BOTTOM - TOP);
}

static void draw_axes(FILE *out, struct scale scale)
{
    for (int percent = scale.low; percent <= scale.high; percent += scale.stride) {
        double y = y_of(scale, percent / 100.0);
        markup_put(out,
                   "<path class=\"%s\" d=\"M%d %.1fH%d\"/>"
                   "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%d%%</text>",
                   percent ? "grid" : "zero", LEFT, y, RIGHT, LEFT - 8, y + 4, percent);
    }
    for (int percent = 0; percent <= 100; percent += 25)
        markup_put(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%d%%</text>",
                   x_of(percent / 100.0), BOTTOM + 18, percent);
    markup_put(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">line's time saved</text>\n",
               x_of(0.5), HEIGHT - 4);
}

static void draw_gains(FILE *out, const struct study *study, size_t point, size_t line,
                       struct scale scale)
{
    double last_x = x_of(0), last_y = y_of(scale, 0);
    struct gain gain;
    for (unsigned step = 1; step <= STUDY_STEPS; step++) {
        if (!study_gain(study, (struct trial_choice){ line, step }, point, &gain))
            continue;
        double x = x_of(study_speedup(step)), y = y_of(scale, gain.value);
        double above = y_of(scale, gain.value + error_of(gain));
        double below = y_of(scale, gain.value - error_of(gain));
        markup_put(out, "<path class=\"curve\" d=\"M%.1f %.1fL%.1f %.1f\"/>", last_x, last_y, x, y);
        markup_put(out, "<path class=\"bar\" d=\"M%.1f %.1fV%.1fM%.1f %.1fh%dM%.1f %.1fh%d\"/>", x,
                   above, below, x - CAP, above, 2 * CAP, x - CAP, below, 2 * CAP);
        markup_put(out,
                   "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\"><title>%.0f%% saved: gain "
                   "%s</title></circle>\n",
                   x, y, 100 * study_speedup(step), forecast_gain_text(gain).text);
        last_x = x;
        last_y = y;
    }
}

static void write_plot(FILE *out, const struct study *study, size_t point, size_t index,
                       struct scale scale)
{
    const struct study_line *line = &study->lines.items[index];
    markup_put(out,
               "<figure class=\"panel\"><figcaption>"
               "<div class=\"mono\" title=\"%s\"><b>%s:%u</b></div><div "
               "class=\"faint\">%s</div></figcaption>"
               "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"gain against the line's time "
               "saved\">\n",
               line->file, basename(line->file), line->line, line->function, WIDTH, HEIGHT);
    draw_axes(out, scale);
    draw_gains(out, study, point, index, scale);
    markup_put(out, "</svg></figure>\n");
}

static void write_point(FILE *out, const struct study *study, size_t point, size_t top)
{
    AUTO(sheet_free) struct sheet sheet = { 0 };
    AUTO_VEC ranking ranks = { 0 };
    forecast_tabulate(&sheet, &ranks, study, point, top);
    sheet_write_html(out, &sheet);
    markup_put(out, "<div class=\"plots\">\n");
    struct scale scale = choose_scale(study, point, &ranks);
    VEC_EACH(rank, &ranks)
        write_plot(out, study, point, rank->line, scale);
    markup_put(out, "</div>\n");
}

void forecast_write_html(FILE *out, const struct causal_result *result, const struct target *target,
                         size_t top)
{
    AUTO_FREE char *title = must_format("Causal profile of %s", basename(target->argv.items[0]));
    AUTO_FREE char *effort = forecast_describe_effort(result);
    markup_page_begin(out, &(struct markup_page){ title, style, NULL });
    AUTO_FREE char *command = text_shell_command(target->argv.items[0], target);
    markup_put(out, "<h1>%s</h1>\n<p class=\"mono\">%s</p>\n", title, command);
    markup_put(out,
               "<p class=\"faint\">A gain is the part of the program's time that would be "
               "saved if one line took less. Bars are 95%% intervals. %s.</p>\n",
               effort);
    AUTO(string_list_free) string_list notes = { 0 };
    forecast_list_notes(result, &notes);
    VEC_EACH(note, &notes)
        markup_put(out, "<p class=\"warn\">Note: %s.</p>\n", *note);
    for (size_t point = 0; point < result->study.points.len; point++)
        write_point(out, &result->study, point, top);
    markup_page_end(out);
}
