#include "daemon/profile/causal/forecast.h"

#include <math.h>

#include "daemon/profile/causal/planner.h"

#define BUSY_MACHINE 0.5
#define TELLING_SAMPLES 50
#define MOSTLY_UNCHARGED 0.5
#define NOTABLE_GAIN 0.01

struct short_text forecast_gain_text(struct gain gain)
{
    struct short_text text;
    double percent = round(gain.value * 1000) / 10 + 0.0; /* the sum is never -0 */
    if (isnan(gain.error))
        snprintf(text.text, sizeof text.text, "%.1f%% +-   ?", percent);
    else
        snprintf(text.text, sizeof text.text, "%.1f%% +-%4.1f", percent, gain.error * 100);
    return text;
}

static struct short_text duration_text(double ns)
{
    static const char *const units[] = { "ns", "us", "ms", "s" };
    size_t unit = 0;
    for (; ns >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        ns /= 1000;
    struct short_text text;
    snprintf(text.text, sizeof text.text, "%.*f %s", ns < 10 ? 2 : ns < 100, ns, units[unit]);
    return text;
}

static char *describe_point(const struct study *study, size_t index)
{
    const struct study_point *point = &study->points.items[index];
    struct yield sum = study_baseline(study, index).sum;
    return must_format("%s: %s%s", point->name,
                       duration_text(sum.cost_ns / MAX(sum.visits, 1)).text,
                       point->kind == POINT_THROUGHPUT ? " between visits"
                       : point->kind == POINT_LATENCY  ? " from begin to end"
                                                       : "");
}

char *forecast_describe_effort(const struct causal_result *result)
{
    return must_format("%s experiment%s in %s run%s and %s; %u thread%s, %s samples",
                       text_count(result->study.experiments).text,
                       text_plural(result->study.experiments), text_count(result->runs).text,
                       text_plural(result->runs), text_seconds(result->seconds).text,
                       result->threads, text_plural(result->threads),
                       text_count(result->samples).text);
}

void forecast_list_notes(const struct causal_result *result, string_list *notes)
{
    const struct study *study = &result->study;
    size_t untried = 0;
    bool has_chosen = false;
    for (size_t index = 0; index < study->lines.len; index++) {
        const struct study_line *line = &study->lines.items[index];
        has_chosen |= line->is_chosen;
        untried +=
            planner_would_try(study, index) &&
            !study_tally(study, (struct trial_choice){ index, STUDY_HEADLINE_STEP }, 0).experiments;
        if (line->is_chosen && !line->samples)
            VEC_PUSH(notes,
                     must_format("no sample fell in %s:%u, so it has next to no time to save",
                                 line->file, line->line));
    }
    for (size_t point = 0; point < study->points.len; point++)
        if (study_baseline(study, point).sum.visits <= 0)
            VEC_PUSH(notes,
                     must_format("the progress point %s was not reached while it was measured",
                                 study->points.items[point].name));
    if (untried)
        VEC_PUSH(notes,
                 must_format("%zu line%s that could gain a point or more went untried; allow "
                             "more --time or --runs, or choose with --line",
                             untried, text_plural(untried)));
    if (result->skipped_coz)
        VEC_PUSH(notes, must_strdup("the program's coz.h points were not reached again and again, "
                                    "so the whole run was timed"));
    double charged = (double)result->samples_in_lines / (double)MAX(result->samples, 1);
    if (!has_chosen && result->samples >= TELLING_SAMPLES && charged < MOSTLY_UNCHARGED)
        VEC_PUSH(notes, must_format("%.0f%% of the samples were in code with no line table; build "
                                    "that with -g too",
                                    100 * (1 - charged)));
    if (result->samples >= TELLING_SAMPLES && result->kept_waiting > BUSY_MACHINE)
        VEC_PUSH(notes,
                 must_format("threads waited for a processor for %.0f%% as long as they ran; "
                             "predictions need a machine with nothing else to do",
                             100 * result->kept_waiting));
}

static void add_row(struct sheet *sheet, const struct study *study, size_t point,
                    const struct ranked_line *rank)
{
    const struct study_line *line = &study->lines.items[rank->line];
    struct gain whole;
    bool has_whole =
        study_gain(study, (struct trial_choice){ rank->line, STUDY_STEPS }, point, &whole);
    sheet_add_row(sheet, rank->headline.value - rank->headline.error >= NOTABLE_GAIN ? STYLE_GOOD
                                                                                     : STYLE_PLAIN);
    sheet_add_cell(sheet, "%s", forecast_gain_text(rank->headline).text);
    sheet_add_cell(sheet, "%s", has_whole ? forecast_gain_text(whole).text : "");
    sheet_add_cell(sheet, "%.1f%%", 100 * study_share(study, rank->line));
    sheet_add_cell(sheet, "%s",
                   rank->headline.experiments ? text_count(rank->headline.experiments).text
                                              : "alone");
    sheet_add_cell(sheet, "%s:%u", basename(line->file), line->line);
    sheet_add_cell(sheet, "%s", line->function ?: "");
}

void forecast_tabulate(struct sheet *sheet, ranking *ranks, const struct study *study, size_t point,
                       size_t top)
{
    study_rank(study, point, ranks);
    ranks->len = MIN(ranks->len, top);
    sheet->title = describe_point(study, point);
    sheet_add_column(sheet, "gain if halved", true);
    sheet_add_column(sheet, "if removed", true);
    sheet_add_column(sheet, "busy", true);
    sheet_add_column(sheet, "tries", true);
    sheet_add_column(sheet, "line", false);
    sheet_add_column(sheet, "function", false);
    VEC_EACH(rank, ranks)
        add_row(sheet, study, point, rank);
}

void forecast_print(struct terminal *out, const struct causal_result *result, size_t top)
{
    AUTO_FREE char *effort = forecast_describe_effort(result);
    terminal_line(out, STYLE_PLAIN, "%s", effort);
    for (size_t point = 0; point < result->study.points.len; point++) {
        AUTO(sheet_free) struct sheet sheet = { 0 };
        AUTO_VEC ranking ranks = { 0 };
        forecast_tabulate(&sheet, &ranks, &result->study, point, top);
        sheet_print(out, &sheet);
    }
}
