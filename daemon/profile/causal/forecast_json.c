#include <math.h>

#include "daemon/profile/causal/forecast.h"
#include "schedules/json_field.h"

static json_t *gain_to_json(unsigned step, struct gain gain)
{
    return json_pack("{s:f, s:f, s:o, s:I}", "speedup", study_speedup(step), "gain", gain.value,
                     "error", isfinite(gain.error) ? json_real(gain.error) : json_null(),
                     "experiments", (json_int_t)gain.experiments);
}

static json_t *line_to_json(const struct study *study, size_t point, const struct ranked_line *rank)
{
    const struct study_line *line = &study->lines.items[rank->line];
    json_t *json = json_object(), *curve = json_array();
    json_put(json, "file", json_text(line->file));
    json_put(json, "line", json_count(line->line));
    json_put(json, "function", json_text(line->function));
    json_put(json, "samples", json_count(line->samples));
    json_put(json, "busy", json_real(study_share(study, rank->line)));
    json_put(json, "alone", json_boolean(study_runs_alone(study, rank->line)));
    json_put(json, "halved", gain_to_json(STUDY_HEADLINE_STEP, rank->headline));
    struct gain gain;
    for (unsigned step = 1; step <= STUDY_STEPS; step++)
        if (study_gain(study, (struct trial_choice){ rank->line, step }, point, &gain))
            json_push(curve, gain_to_json(step, gain));
    json_put(json, "curve", curve);
    return json;
}

static json_t *point_to_json(const struct study *study, size_t index)
{
    static const char *const kinds[] = {
        [POINT_WHOLE_RUN] = "run", [POINT_THROUGHPUT] = "throughput", [POINT_LATENCY] = "latency"
    };
    struct tally baseline = study_baseline(study, index);
    json_t *json = json_object(), *lines = json_array();
    json_put(json, "name", json_text(study->points.items[index].name));
    json_put(json, "kind", json_string(kinds[study->points.items[index].kind]));
    json_put(json, "visits", json_count((uint64_t)baseline.sum.visits));
    if (baseline.sum.visits > 0)
        json_put(json, "seconds", json_real(baseline.sum.cost_ns / baseline.sum.visits / 1e9));
    AUTO_VEC ranking ranks = { 0 };
    study_rank(study, index, &ranks);
    VEC_EACH(rank, &ranks)
        json_push(lines, line_to_json(study, index, rank));
    json_put(json, "lines", lines);
    return json;
}

json_t *forecast_to_json(const struct causal_result *result, const struct target *target)
{
    json_t *json = json_object(), *command = json_array(), *points = json_array(),
           *notes = json_array();
    VEC_EACH(word, &target->argv)
        json_push(command, json_text(*word));
    for (size_t point = 0; point < result->study.points.len; point++)
        json_push(points, point_to_json(&result->study, point));
    AUTO(string_list_free) string_list texts = { 0 };
    forecast_list_notes(result, &texts);
    VEC_EACH(text, &texts)
        json_push(notes, json_text(*text));
    json_put(json, "command", command);
    json_put(json, "runs", json_count(result->runs));
    json_put(json, "experiments", json_count(result->study.experiments));
    json_put(json, "samples", json_count(result->samples));
    json_put(json, "threads", json_count(result->threads));
    json_put(json, "seconds", json_real(result->seconds));
    json_put(json, "complete", json_boolean(result->is_complete));
    json_put(json, "progress", points);
    json_put(json, "notes", notes);
    return json;
}
