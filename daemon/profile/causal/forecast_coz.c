/* Coz's profile: one record a line, with tabs between its fields. The viewer adds up the
 * experiments of one line, point and speed-up, so they are written as one. */
#include "daemon/profile/causal/forecast.h"

/* The viewer reads the visitors inside a latency as a whole number, and uses only its ratio to the
 * arrivals. */
#define LATENCY_SCALE 1e6

static void write_experiment(FILE *out, const struct study *study, struct trial_choice choice,
                             size_t index, struct yield yield)
{
    const struct study_line *line = &study->lines.items[choice.line];
    const struct study_point *point = &study->points.items[index];
    AUTO_FREE char *file = text_escape(line->file), *name = text_escape(point->name);
    yield.elapsed_ns = MAX(yield.elapsed_ns, 1);
    fprintf(out, "experiment\tselected=%s:%u\tspeedup=%.2f\tduration=%.0f\tselected-samples=%lu\n",
            file, line->line, study_speedup(choice.step), yield.elapsed_ns, line->samples);
    if (point->kind == POINT_LATENCY)
        fprintf(out, "latency-point\tname=%s\tarrivals=%.0f\tdepartures=%.0f\tdifference=%.0f\n",
                name, yield.visits * LATENCY_SCALE, yield.visits * LATENCY_SCALE,
                yield.cost_ns / yield.elapsed_ns * LATENCY_SCALE);
    else
        fprintf(out, "throughput-point\tname=%s\tdelta=%.0f\n", name, yield.visits);
}

static void write_line(FILE *out, const struct study *study, size_t line, size_t point)
{
    struct yield baseline = study_baseline(study, point).sum;
    write_experiment(out, study, (struct trial_choice){ line, 0 }, point, baseline);
    for (unsigned step = 1; step <= STUDY_STEPS; step++) {
        struct trial_choice choice = { line, step };
        struct gain gain;
        if (!study_gain(study, choice, point, &gain))
            continue;
        double alone_ns = baseline.cost_ns * (1 - gain.value);
        write_experiment(out, study, choice, point,
                         gain.experiments ? study_tally(study, choice, point).sum
                                          : (struct yield){ alone_ns, baseline.visits, alone_ns });
    }
}

void forecast_write_coz(FILE *out, const struct causal_result *result)
{
    const struct study *study = &result->study;
    AUTO_VEC ranking ranks = { 0 };
    for (size_t point = 0; point < study->points.len; point++) {
        study_rank(study, point, &ranks);
        VEC_EACH(rank, &ranks)
            write_line(out, study, rank->line, point);
    }
    fprintf(out, "runtime\ttime=%.0f\n", result->seconds * 1e9);
    VEC_EACH(line, &study->lines) {
        AUTO_FREE char *file = text_escape(line->file);
        fprintf(out, "samples\tlocation=%s:%u\tcount=%lu\n", file, line->line, line->samples);
    }
}
