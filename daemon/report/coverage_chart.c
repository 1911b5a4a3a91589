#include "daemon/report/coverage_chart.h"

#include <math.h>

#include "daemon/report/markup.h"
#include "daemon/report/text.h"

#define TOP_PX 20
#define PLOT_PX 120
#define AXIS_PX 22
#define MARGIN 1.1 /* so that a step at the very end shows */
#define TICKS 4
#define LOGARITHMIC_RATIO 100 /* of the last time to the first */

/* clang-format off */
const char coverage_chart_style[] =
    ".chart{display:block;width:100%}\n"
    ".chart path{stroke:var(--state);stroke-width:2;fill:var(--state);fill-opacity:.12;"
    "vector-effect:non-scaling-stroke}\n"
    ".chart line{stroke:var(--line)}\n"
    ".known{--state:var(--accent)}.reversed{--state:var(--good)}\n";
/* clang-format on */

struct axis {
    double first, last; /* in seconds */
    bool is_logarithmic;
};

static double percent_at(const struct axis *axis, double seconds)
{
    double share = axis->is_logarithmic ? log(MAX(seconds, axis->first) / axis->first) /
                                              log(axis->last / axis->first)
                                        : seconds / axis->last;
    return 100 * MIN(share, 1);
}

static double seconds_at(const struct axis *axis, double share)
{
    return axis->is_logarithmic ? axis->first * pow(axis->last / axis->first, share)
                                : axis->last * share;
}

static uint64_t count_at(const struct coverage_point *point, size_t member)
{
    return *(const uint64_t *)((const char *)point + member);
}

static uint64_t most_of(const coverage_history *history, size_t member)
{
    uint64_t most = 0;
    VEC_EACH(point, history)
        most = MAX(most, count_at(point, member));
    return most;
}

/* It ends outside the picture, so that only its top has an outline. */
static void write_series(FILE *out, const coverage_history *history, const struct axis *axis,
                         size_t member, uint64_t most, const char *class)
{
    markup_put(out, "<path class=\"%s\" d=\"M0 102", class);
    VEC_EACH(point, history)
        markup_put(out, "H%.2fV%.1f", percent_at(axis, point->seconds),
                   100 - 100 * (double)count_at(point, member) / (double)most);
    fputs("H102V102\"/>\n", out);
}

static void write_ticks(FILE *out, const struct axis *axis)
{
    for (unsigned tick = 0; tick <= TICKS; tick++) {
        double seconds = seconds_at(axis, (double)tick / TICKS);
        unsigned x = 100 * tick / TICKS;
        AUTO_FREE char *label = seconds < 1 ? must_format("%.0f ms", seconds * 1000)
                                            : must_strdup(text_seconds(seconds).text);
        markup_put(out,
                   "<line x1=\"%u%%\" x2=\"%u%%\" y1=\"%d\" y2=\"%d\"/>"
                   "<text x=\"%u%%\" y=\"%d\" text-anchor=\"%s\">%s</text>\n",
                   x, x, TOP_PX, TOP_PX + PLOT_PX + 4, x, TOP_PX + PLOT_PX + AXIS_PX - 4,
                   tick == 0       ? "start"
                   : tick == TICKS ? "end"
                                   : "middle",
                   label);
    }
    markup_put(out, "<line x2=\"100%%\" y1=\"%d\" y2=\"%d\"/>\n", TOP_PX + PLOT_PX,
               TOP_PX + PLOT_PX);
}

static void write_key(FILE *out, const struct coverage_point *last, bool has_blocks,
                      const struct axis *axis)
{
    fputs("<div class=\"key\">", out);
    markup_put(out, "<span><i class=\"known\"></i>%s %s</span>",
               text_count(has_blocks ? last->blocks : last->pairs).text,
               has_blocks ? "blocks seen to execute" : "conflicting pairs known");
    if (!has_blocks)
        markup_put(out, "<span><i class=\"reversed\"></i>%s seen in both orders</span>",
                   text_count(last->pairs_reversed).text);
    fputs(axis->is_logarithmic ? "<span>time is logarithmic</span></div>" : "</div>", out);
}

void coverage_chart_write(FILE *out, const coverage_history *history, const char *ending)
{
    bool has_blocks = most_of(history, offsetof(struct coverage_point, blocks)) > 0;
    size_t member = has_blocks ? offsetof(struct coverage_point, blocks)
                               : offsetof(struct coverage_point, pairs);
    uint64_t most = most_of(history, member);
    fputs("<h2>Coverage over time</h2>\n", out);
    if (most == 0) {
        fputs("<p class=\"faint\">None had been recorded by then.</p>\n", out);
        return;
    }
    const struct coverage_point *last = &history->items[history->len - 1];
    struct axis axis = { MAX(history->items[0].seconds, 1e-3), MAX(last->seconds, 1e-3), false };
    axis.is_logarithmic = axis.last > LOGARITHMIC_RATIO * axis.first;
    axis.last *= MARGIN;

    markup_put(out,
               "<div class=\"panel\"><svg class=\"chart\" height=\"%d\">"
               "<text y=\"12\">%s</text><text x=\"100%%\" y=\"12\" text-anchor=\"end\">%s in run %s"
               "</text>\n",
               TOP_PX + PLOT_PX + AXIS_PX, text_count(most).text, ending,
               text_count(last->runs).text);
    write_ticks(out, &axis);
    markup_put(
        out, "<svg y=\"%d\" height=\"%d\" viewBox=\"0 -1 100 102\" preserveAspectRatio=\"none\">\n",
        TOP_PX, PLOT_PX);
    write_series(out, history, &axis, member, most, "known");
    if (!has_blocks)
        write_series(out, history, &axis, offsetof(struct coverage_point, pairs_reversed), most,
                     "reversed");
    fputs("</svg></svg>\n", out);
    write_key(out, last, has_blocks, &axis);
    fputs("</div>\n", out);
}
