#include "daemon/profile/causal/study.h"

#include <math.h>

#define NORMAL_95 1.96
/* How many experiments of its own a group needs before its scatter counts as much as that of all.
 */
#define POOLED_WEIGHT 3
/* A line runs alone if it has company for less than this part of its time, or of the run's. */
#define COMPANY_OF_LINE 0.01
#define COMPANY_OF_RUN 0.002
#define FEWEST_SAMPLES_ALONE 5

void study_free(struct study *study)
{
    VEC_EACH(point, &study->points)
        free(point->name);
    VEC_EACH(line, &study->lines) {
        free(line->file);
        free(line->function);
        VEC_FREE(&line->by_point);
    }
    VEC_FREE(&study->points);
    VEC_FREE(&study->lines);
    VEC_FREE(&study->baseline);
    *study = (struct study){ 0 };
}

size_t study_add_point(struct study *study, const char *name, enum point_kind kind)
{
    VEC_PUSH(&study->points, (struct study_point){ must_strdup(name), kind });
    VEC_PUSH(&study->baseline, (struct tally){ 0 });
    return study->points.len - 1;
}

size_t study_add_line(struct study *study, const char *file, uint32_t line, const char *function)
{
    VEC_PUSH(&study->lines, (struct study_line){ .file = must_strdup(file),
                                                 .function = must_strdup(function),
                                                 .line = line });
    return study->lines.len - 1;
}

static void add_yield(struct tally *tally, struct yield yield)
{
    tally->experiments++;
    tally->sum.cost_ns += yield.cost_ns;
    tally->sum.visits += yield.visits;
    tally->sum.elapsed_ns += yield.elapsed_ns;
    tally->cost_squares += yield.cost_ns * yield.cost_ns;
    tally->visit_squares += yield.visits * yield.visits;
    tally->products += yield.cost_ns * yield.visits;
}

static struct tally *tally_of(struct study *study, struct trial_choice choice, size_t point)
{
    if (!choice.step)
        return study->points.items[point].kind == POINT_WHOLE_RUN && !study->baselines
                   ? &study->first_run
                   : &study->baseline.items[point];
    struct study_line *line = &study->lines.items[choice.line];
    while (line->by_point.len <= point)
        VEC_PUSH(&line->by_point, (struct tallies){ 0 });
    return &line->by_point.items[point].by_step[choice.step];
}

void study_add_experiment(struct study *study, struct trial_choice choice,
                          const struct yield *yields)
{
    for (size_t point = 0; point < study->points.len; point++)
        add_yield(tally_of(study, choice, point), yields[point]);
    study->experiments++;
    study->baselines += !choice.step;
}

struct tally study_baseline(const struct study *study, size_t point)
{
    struct tally tally = study->baseline.items[point];
    if (study->first_run.experiments && tally.experiments < 2)
        add_yield(&tally, study->first_run.sum);
    return tally;
}

struct tally study_tally(const struct study *study, struct trial_choice choice, size_t point)
{
    if (!choice.step)
        return study_baseline(study, point);
    const struct study_line *line = &study->lines.items[choice.line];
    return point < line->by_point.len ? line->by_point.items[point].by_step[choice.step]
                                      : (struct tally){ 0 };
}

double study_share(const struct study *study, size_t line)
{
    return study->sampled_ns > 0 ? study->lines.items[line].time_ns / study->sampled_ns : 0;
}

bool study_runs_alone(const struct study *study, size_t index)
{
    const struct study_line *line = &study->lines.items[index];
    VEC_EACH(point, &study->points)
        if (point->kind == POINT_LATENCY)
            return false;
    return line->samples >= FEWEST_SAMPLES_ALONE &&
           line->accompanied_ns <= MAX(COMPANY_OF_LINE * line->time_ns,
                                       MIN(COMPANY_OF_RUN * study->sampled_ns, line->time_ns / 4));
}

static double cost_per_visit(const struct tally *tally)
{
    return tally->sum.cost_ns / tally->sum.visits;
}

/* Squared residuals about the group's own cost per visit, in units of what the baseline would take
 * for its average experiment. */
struct scatter {
    double squares, freedom;
};

static void add_scatter(struct scatter *scatter, const struct tally *tally, double baseline_ns)
{
    if (tally->experiments < 2 || tally->sum.visits <= 0)
        return;
    double ratio = cost_per_visit(tally);
    double squares =
        tally->cost_squares - 2 * ratio * tally->products + ratio * ratio * tally->visit_squares;
    double unit_ns = baseline_ns * tally->sum.visits / tally->experiments;
    scatter->squares += MAX(squares, 0) / (unit_ns * unit_ns);
    scatter->freedom += tally->experiments - 1;
}

static struct scatter pool_scatter(const struct study *study, size_t point,
                                   const struct tally *baseline)
{
    struct scatter pooled = { 0 };
    add_scatter(&pooled, baseline, cost_per_visit(baseline));
    VEC_EACH(line, &study->lines)
        for (unsigned step = 1; point < line->by_point.len && step <= STUDY_STEPS; step++)
            add_scatter(&pooled, &line->by_point.items[point].by_step[step],
                        cost_per_visit(baseline));
    return pooled;
}

static double variance_of_mean(const struct tally *tally, double baseline_ns, struct scatter pooled)
{
    struct scatter scatter = { POOLED_WEIGHT * pooled.squares / pooled.freedom, POOLED_WEIGHT };
    add_scatter(&scatter, tally, baseline_ns);
    return scatter.squares / scatter.freedom / tally->experiments;
}

/* Student's t. Past the table, the first term of its expansion is good to 1%. */
static double quantile_95(double freedom)
{
    static const double table[] = { 12.71, 4.30, 3.18, 2.78, 2.57, 2.45,
                                    2.36,  2.31, 2.26, 2.23, 2.20, 2.18 };
    size_t row = (size_t)freedom - 1;
    return row < COUNT_OF(table) ? table[row] : NORMAL_95 + 2.37 / freedom;
}

static struct gain gain_alone(const struct study *study, struct trial_choice choice)
{
    double share = MIN(study_share(study, choice.line), 1), speedup = study_speedup(choice.step);
    return (struct gain){ speedup * share,
                          speedup * NORMAL_95 * sqrt(share * (1 - share) / (double)study->rounds),
                          0 };
}

bool study_gain(const struct study *study, struct trial_choice choice, size_t point,
                struct gain *gain)
{
    struct tally baseline = study_baseline(study, point), tally = study_tally(study, choice, point);
    if (baseline.sum.visits <= 0 || baseline.sum.cost_ns <= 0)
        return false;
    if (study_runs_alone(study, choice.line)) {
        *gain = gain_alone(study, choice);
        return true;
    }
    if (tally.sum.visits <= 0)
        return false;
    double baseline_ns = cost_per_visit(&baseline), ratio = cost_per_visit(&tally) / baseline_ns;
    struct scatter pooled = pool_scatter(study, point, &baseline);
    *gain = (struct gain){ 1 - ratio, NAN, tally.experiments };
    if (pooled.freedom > 0)
        gain->error = quantile_95(pooled.freedom) *
                      sqrt(variance_of_mean(&tally, baseline_ns, pooled) +
                           ratio * ratio * variance_of_mean(&baseline, baseline_ns, pooled));
    return true;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked_line *a = left, *b = right;
    return COMPARE(b->headline.value, a->headline.value) ?: COMPARE(a->line, b->line);
}

void study_rank(const struct study *study, size_t point, ranking *ranks)
{
    ranks->len = 0;
    struct gain gain;
    for (size_t line = 0; line < study->lines.len; line++)
        if (study_gain(study, (struct trial_choice){ line, STUDY_HEADLINE_STEP }, point, &gain))
            VEC_PUSH(ranks, (struct ranked_line){ line, gain });
    VEC_SORT(ranks, compare_ranks);
}
