#include "schedules/finding_json.h"

#include <math.h>

#include "schedules/base/excerpt.h"
#include "schedules/schedule_json.h"
#include "schedules/target_json.h"

/* Of frames in a stack, and of places in a list. */
#define MAX_ENTRIES (1 << 20)

static const char *const pace_names[PACE_COUNT] = { "serial", "turns", "free", "served" };

static json_t *frame_to_json(const struct frame *frame)
{
    json_t *json = json_object();
    json_put(json, "function", json_text(frame->function));
    json_put(json, "file", json_text(frame->file));
    /* Scripts rely on "file" being a string, and reports on being able to open it. */
    if (frame->file && !json_is_utf8(frame->file))
        json_put(json, "exact_file", json_bytes(frame->file));
    if (frame->line)
        json_put(json, "line", json_count(frame->line));
    json_put(json, "module", json_text(frame->module));
    json_put(json, "offset", json_hex(frame->offset));
    if (frame->inlined)
        json_put(json, "inlined", json_true());
    if (frame->runtime)
        json_put(json, "runtime", json_true());
    return json;
}

static json_t *place_to_json(const struct place *place)
{
    json_t *json = json_object();
    json_put(json, "thread", json_text(thread_name_of(place->thread).text));
    json_put(json, "state", json_text(place->state));
    json_put(json, "detail", json_text(place->detail));
    json_t *stack = json_array();
    VEC_EACH(frame, &place->stack)
        json_push(stack, frame_to_json(frame));
    json_put(json, "stack", stack);
    return json;
}

static json_t *places_to_json(const struct place *places, size_t count)
{
    json_t *json = json_array();
    for (size_t i = 0; i < count; i++)
        json_push(json, place_to_json(&places[i]));
    return json;
}

static json_t *slowdowns_to_json(const struct finding *finding)
{
    json_t *json = json_array();
    VEC_EACH(slowdown, &finding->slowdowns) {
        json_t *entry = place_to_json(&slowdown->held);
        if (slowdown->was_overtaken)
            json_put(entry, "overtaken_by", place_to_json(&slowdown->overtaken_by));
        json_push(json, entry);
    }
    return json;
}

/* To the microsecond. JSON has no infinity or NaN. */
static json_t *seconds_to_json(double seconds)
{
    double rounded = round(seconds * 1e6) / 1e6;
    return json_real(isfinite(rounded) && rounded > 0 ? rounded : 0);
}

static json_t *rate_to_json(uint32_t tried, uint32_t reproduced)
{
    json_t *json = json_object();
    json_put(json, "tried", json_count(tried));
    json_put(json, "reproduced", json_count(reproduced));
    return json;
}

static json_t *spans_to_json(const struct finding *finding)
{
    json_t *json = json_array();
    VEC_EACH(span, &finding->spans)
        json_push(json, json_pack("{ss ss so so}", "thread", thread_name_of(span->thread).text,
                                  "state", span_state_name(span->state), "start_ns",
                                  json_count(span->start_ns), "end_ns", json_count(span->end_ns)));
    return json;
}

json_t *coverage_to_json(const coverage_history *coverage)
{
    json_t *json = json_array();
    VEC_EACH(point, coverage) {
        json_t *entry = json_object();
        json_put(entry, "seconds", seconds_to_json(point->seconds));
        json_put(entry, "runs", json_count(point->runs));
        json_put(entry, "pairs", json_count(point->pairs));
        json_put(entry, "pairs_reversed", json_count(point->pairs_reversed));
        if (point->blocks)
            json_put(entry, "blocks", json_count(point->blocks));
        json_push(json, entry);
    }
    return json;
}

json_t *finding_to_json(const struct finding *finding)
{
    json_t *json = json_object();
    json_put(json, "id", json_text(finding->id));
    json_put(json, "kind", json_text(failure_kind_name(finding->kind)));
    json_put(json, "summary", json_text(finding->summary ? finding->summary : ""));
    json_put(json, "first_run", json_count(finding->first_run));
    json_put(json, "first_seconds", seconds_to_json(finding->first_seconds));
    json_put(json, "replays", rate_to_json(finding->tried, finding->reproduced));
    if (finding->live_tried)
        json_put(json, "on_real_threads",
                 rate_to_json(finding->live_tried, finding->live_reproduced));
    json_put(json, "engine", json_text(finding->pace == PACE_SERIAL ? "serial" : "live"));
    if (finding->pace != PACE_SERIAL)
        json_put(json, "pace", json_text(pace_names[finding->pace]));
    json_put(json, "slowdowns", slowdowns_to_json(finding));
    json_put(json, "threads", places_to_json(finding->threads.items, finding->threads.len));
    json_put(json, "steps", places_to_json(finding->steps.items, finding->steps.len));
    json_put(json, "output", json_text(finding->output));
    json_put(json, "signature", json_hex(finding->signature));
    json_put(json, "schedule", schedule_to_json(&finding->schedule));
    json_put(json, "target", target_to_json(&finding->target));
    if (finding->spans.len)
        json_put(json, "spans", spans_to_json(finding));
    if (finding->coverage.len)
        json_put(json, "coverage", coverage_to_json(&finding->coverage));
    return json;
}

static bool read_frame(const json_t *json, struct frame *frame, struct error *err)
{
    const char *file_key = json_object_get(json, "exact_file") ? "exact_file" : "file";
    return json_get_bytes(json, "function", OPTIONAL, &frame->function, err) &&
           json_get_bytes(json, file_key, OPTIONAL, &frame->file, err) &&
           json_get_u32(json, "line", OPTIONAL, &frame->line, err) &&
           json_get_bytes(json, "module", OPTIONAL, &frame->module, err) &&
           json_get_u64(json, "offset", OPTIONAL, &frame->offset, err) &&
           json_get_flag(json, "inlined", &frame->inlined, err) &&
           json_get_flag(json, "runtime", &frame->runtime, err);
}

static bool read_place(const json_t *json, struct place *place, struct error *err)
{
    const json_t *stack = NULL;
    if (!json_get_thread(json, &place->thread, err) ||
        !json_get_bytes(json, "state", OPTIONAL, &place->state, err) ||
        !json_get_bytes(json, "detail", OPTIONAL, &place->detail, err) ||
        !json_get_list(json, "stack", MAX_ENTRIES, &stack, err))
        return false;
    for (size_t i = 0; i < json_array_size(stack); i++)
        if (!read_frame(json_array_get(stack, i), VEC_PUSH(&place->stack, (struct frame){ 0 }),
                        err))
            return fail_while(err, "stack[%zu]", i);
    return true;
}

static bool read_slowdown(const json_t *json, struct finding *finding, struct error *err)
{
    struct explained_slowdown *slowdown =
        VEC_PUSH(&finding->slowdowns, (struct explained_slowdown){ 0 });
    const json_t *overtaker = NULL;
    if (!read_place(json, &slowdown->held, err) ||
        !json_get(json, "overtaken_by", OPTIONAL, JSON_OBJECT, &overtaker, err))
        return false;
    slowdown->was_overtaken = overtaker != NULL;
    return !overtaker || read_place(overtaker, &slowdown->overtaken_by, err) ||
           fail_while(err, "overtaken_by");
}

static bool read_step(const json_t *json, struct finding *finding, struct error *err)
{
    return read_place(json, VEC_PUSH(&finding->steps, (struct place){ 0 }), err);
}

static bool read_thread(const json_t *json, struct finding *finding, struct error *err)
{
    struct place *thread = VEC_PUSH(&finding->threads, (struct place){ 0 });
    return read_place(json, thread, err) && (thread->state || fail(err, "\"state\" is missing"));
}

static bool read_span(const json_t *json, struct finding *finding, struct error *err)
{
    struct thread_span *span = VEC_PUSH(&finding->spans, (struct thread_span){ 0 });
    AUTO_FREE char *state = NULL;
    if (!json_get_thread(json, &span->thread, err) ||
        !json_get_bytes(json, "state", REQUIRED, &state, err) ||
        !json_get_u64(json, "start_ns", REQUIRED, &span->start_ns, err) ||
        !json_get_u64(json, "end_ns", REQUIRED, &span->end_ns, err))
        return false;
    while (strcmp(state, span_state_name(span->state)) != 0)
        if (++span->state == SPAN_STATE_COUNT)
            return fail(err, "\"%s\" is not a state", excerpt_of(state).text);
    return span->start_ns <= span->end_ns || fail(err, "it ends before it starts");
}

static bool read_seconds(const json_t *json, const char *key, double *out, struct error *err)
{
    const json_t *seconds = NULL;
    if (!json_get(json, key, REQUIRED, JSON_REAL, &seconds, err))
        return false;
    *out = json_number_value(seconds);
    return *out >= 0 || fail(err, "\"%s\" is negative", key);
}

static bool read_coverage_point(const json_t *json, struct finding *finding, struct error *err)
{
    struct coverage_point *point = VEC_PUSH(&finding->coverage, (struct coverage_point){ 0 });
    return read_seconds(json, "seconds", &point->seconds, err) &&
           json_get_u64(json, "runs", REQUIRED, &point->runs, err) &&
           json_get_u64(json, "pairs", REQUIRED, &point->pairs, err) &&
           json_get_u64(json, "pairs_reversed", REQUIRED, &point->pairs_reversed, err) &&
           json_get_u64(json, "blocks", OPTIONAL, &point->blocks, err);
}

static bool read_list(const json_t *json, const char *key,
                      bool (*read_entry)(const json_t *, struct finding *, struct error *),
                      struct finding *finding, struct error *err)
{
    const json_t *list = NULL;
    if (!json_get_list(json, key, MAX_ENTRIES, &list, err))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!read_entry(json_array_get(list, i), finding, err))
            return fail_while(err, "%s[%zu]", key, i);
    return true;
}

static bool read_identity(const json_t *json, struct finding *finding, struct error *err)
{
    AUTO_FREE char *id = NULL;
    AUTO_FREE char *kind = NULL;
    if (!json_get_bytes(json, "id", REQUIRED, &id, err) ||
        !json_get_bytes(json, "kind", REQUIRED, &kind, err) ||
        !json_get_bytes(json, "summary", REQUIRED, &finding->summary, err) ||
        !json_get_u64(json, "signature", REQUIRED, &finding->signature, err))
        return false;
    if (!finding_id_is_valid(id))
        return fail(err, "\"id\" must be eight lower-case hex digits");
    memcpy(finding->id, id, sizeof finding->id);
    finding->kind = failure_kind_named(kind);
    if (finding->kind == FAILURE_NONE)
        return fail(err, "\"%s\" is not a kind of failure", excerpt_of(kind).text);
    return true;
}

static bool read_counts(const json_t *json, struct finding *finding, struct error *err)
{
    const json_t *replays = NULL;
    if (!json_get_u64(json, "first_run", REQUIRED, &finding->first_run, err) ||
        !read_seconds(json, "first_seconds", &finding->first_seconds, err) ||
        !json_get(json, "replays", REQUIRED, JSON_OBJECT, &replays, err))
        return false;
    if (!json_get_u32(replays, "tried", REQUIRED, &finding->tried, err) ||
        !json_get_u32(replays, "reproduced", REQUIRED, &finding->reproduced, err))
        return fail_while(err, "replays");
    return finding->reproduced <= finding->tried || fail(err, "more replays reproduced than tried");
}

static bool read_engine(const json_t *json, struct finding *finding, struct error *err)
{
    AUTO_FREE char *pace = NULL;
    const json_t *opinion = NULL;
    if (!json_get_bytes(json, "pace", OPTIONAL, &pace, err) ||
        !json_get(json, "on_real_threads", OPTIONAL, JSON_OBJECT, &opinion, err))
        return false;
    while (pace && strcmp(pace, pace_names[finding->pace]) != 0)
        if (++finding->pace == PACE_COUNT)
            return fail(err, "\"%s\" is not a pace", excerpt_of(pace).text);
    return !opinion ||
           (json_get_u32(opinion, "tried", REQUIRED, &finding->live_tried, err) &&
            json_get_u32(opinion, "reproduced", REQUIRED, &finding->live_reproduced, err)) ||
           fail_while(err, "on_real_threads");
}

/* Unknown keys are skipped here: they cannot change a replay, and reports may add their own. */
static bool read_finding(const json_t *json, struct finding *finding, struct error *err)
{
    const json_t *schedule = NULL, *target = NULL;
    /* The schedule comes first, so that a newer format is refused as such. */
    return json_get(json, "schedule", REQUIRED, JSON_OBJECT, &schedule, err) &&
           schedule_from_json(schedule, &finding->schedule, err) &&
           json_get(json, "target", REQUIRED, JSON_OBJECT, &target, err) &&
           target_from_json(target, &finding->target, err) && read_identity(json, finding, err) &&
           read_counts(json, finding, err) && read_engine(json, finding, err) &&
           read_list(json, "slowdowns", read_slowdown, finding, err) &&
           read_list(json, "threads", read_thread, finding, err) &&
           read_list(json, "steps", read_step, finding, err) &&
           read_list(json, "spans", read_span, finding, err) &&
           read_list(json, "coverage", read_coverage_point, finding, err) &&
           json_get_bytes(json, "output", OPTIONAL, &finding->output, err);
}

bool finding_from_json(const json_t *json, struct finding *finding, struct error *err)
{
    *finding = (struct finding){ 0 };
    if (read_finding(json, finding, err))
        return true;
    finding_free(finding);
    return false;
}

bool finding_from_text(const char *text, size_t len, struct finding *finding, struct error *err)
{
    *finding = (struct finding){ 0 };
    json_auto_t *json = json_from_text(text, len, err);
    return json && finding_from_json(json, finding, err);
}

bool finding_copy(struct finding *to, const struct finding *from, struct error *err)
{
    json_auto_t *json = finding_to_json(from);
    if (!finding_from_json(json, to, err))
        return false;
    to->is_firsthand = from->is_firsthand;
    return true;
}
