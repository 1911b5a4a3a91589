#include "corpus/job_json.h"

#include "schedules/search.h"
#include "schedules/target_json.h"

#define MAX_FINDINGS (1 << 20)
#define MAX_SPENT 1e15

json_t *job_request_to_json(const struct job_request *request)
{
    json_t *json = json_object();
    json_put(json, "target", target_to_json(&request->target));
    json_put(json, "strategy", json_text(request->strategy));
    json_put(json, "engine", json_text(request->engine));
    json_put(json, "seed", json_count(request->seed));
    json_put(json, "time_ns", json_count(request->time_ns));
    json_put(json, "runs", json_count(request->runs));
    json_put(json, "workers", json_count(request->workers));
    json_put(json, "preemptions", json_count(request->max_preemptions));
    json_put(json, "shard", json_count(request->shard));
    json_put(json, "shards", json_count(request->shards));
    json_put(json, "keep_going", json_boolean(request->keep_going));
    return json;
}

static bool is_strategy(const char *name)
{
    for (size_t i = 0; strategy_name(i); i++)
        if (strcmp(name, strategy_name(i)) == 0)
            return true;
    return false;
}

static bool read_request(const json_t *json, struct job_request *request, struct error *err)
{
    static const char *const keys[] = { "target",  "strategy", "engine",     "seed",
                                        "time_ns", "runs",     "workers",    "preemptions",
                                        "shard",   "shards",   "keep_going", NULL };
    const json_t *target = NULL;
    if (!json_check_keys(json, keys, err) ||
        !json_get(json, "target", REQUIRED, JSON_OBJECT, &target, err) ||
        !target_from_json(target, &request->target, err) ||
        !json_get_bytes(json, "strategy", OPTIONAL, &request->strategy, err) ||
        !json_get_bytes(json, "engine", OPTIONAL, &request->engine, err) ||
        !json_get_u64(json, "seed", REQUIRED, &request->seed, err) ||
        !json_get_u64(json, "time_ns", REQUIRED, &request->time_ns, err) ||
        !json_get_u64(json, "runs", REQUIRED, &request->runs, err) ||
        !json_get_u32(json, "workers", REQUIRED, &request->workers, err) ||
        !json_get_u32(json, "preemptions", REQUIRED, &request->max_preemptions, err) ||
        !json_get_u32(json, "shard", REQUIRED, &request->shard, err) ||
        !json_get_u32(json, "shards", REQUIRED, &request->shards, err) ||
        !json_get_flag(json, "keep_going", &request->keep_going, err))
        return false;
    if (request->strategy && !is_strategy(request->strategy))
        return fail(err, "\"strategy\" is unknown");
    if (request->engine && strcmp(request->engine, "serial") != 0 &&
        strcmp(request->engine, "live") != 0)
        return fail(err, "\"engine\" is unknown");
    return (request->shard <= request->shards && !request->shard == !request->shards) ||
           fail(err, "\"shard\" must be from 1 to \"shards\"");
}

bool job_request_from_text(const char *text, struct job_request *request, struct error *err)
{
    json_auto_t *json = json_from_text(text, strlen(text), err);
    if (json && read_request(json, request, err))
        return true;
    job_request_free(request);
    return false;
}

json_t *job_progress_to_json(const struct job_progress *progress)
{
    json_t *json = json_object(), *findings = json_array();
    VEC_EACH(finding, &progress->findings)
        json_push(findings, json_text(*finding));
    json_put(json, "file", json_hex(progress->file));
    json_put(json, "build", json_hex(progress->build));
    json_put(json, "runs", json_count(progress->runs));
    json_put(json, "time_ns", json_count(progress->time_ns));
    json_put(json, "turns", json_count(progress->turns));
    json_put(json, "coverage", json_count(progress->coverage));
    json_put(json, "stalls", json_count(progress->stalls));
    json_put(json, "tested", json_boolean(progress->is_tested));
    json_put(json, "problem", json_bytes(progress->problem));
    json_put(json, "ending", json_bytes(progress->ending));
    json_put(json, "findings", findings);
    json_put(json, "staleness", json_real(progress->staleness));
    json_put(json, "began", json_real(progress->began));
    json_put(json, "spent", json_real(progress->spent));
    return json;
}

static bool read_real(const json_t *json, const char *key, double most, double *out,
                      struct error *err)
{
    const json_t *value = NULL;
    if (!json_get(json, key, REQUIRED, JSON_REAL, &value, err))
        return false;
    *out = MIN(MAX(json_number_value(value), 0), most);
    return true;
}

static bool read_progress(const json_t *json, struct job_progress *progress, struct error *err)
{
    const json_t *findings = NULL;
    if (!json_get_u64(json, "build", REQUIRED, &progress->build, err) ||
        !json_get_u64(json, "runs", REQUIRED, &progress->runs, err) ||
        !json_get_u64(json, "time_ns", REQUIRED, &progress->time_ns, err) ||
        !json_get_u64(json, "turns", REQUIRED, &progress->turns, err) ||
        !json_get_u64(json, "coverage", REQUIRED, &progress->coverage, err) ||
        !json_get_u64(json, "file", REQUIRED, &progress->file, err) ||
        !json_get_u32(json, "stalls", REQUIRED, &progress->stalls, err) ||
        !json_get_flag(json, "tested", &progress->is_tested, err) ||
        !json_get_bytes(json, "problem", OPTIONAL, &progress->problem, err) ||
        !json_get_bytes(json, "ending", OPTIONAL, &progress->ending, err) ||
        !json_get_list(json, "findings", MAX_FINDINGS, &findings, err) ||
        !read_real(json, "staleness", 1, &progress->staleness, err) ||
        !read_real(json, "began", MAX_SPENT, &progress->began, err) ||
        !read_real(json, "spent", MAX_SPENT, &progress->spent, err))
        return false;
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const char *id = json_string_value(json_array_get(findings, i));
        if (!id || !finding_id_is_valid(id))
            return fail(err, "findings[%zu] must be an id", i);
        VEC_PUSH(&progress->findings, must_strdup(id));
    }
    return true;
}

bool job_progress_from_text(const char *text, struct job_progress *progress, struct error *err)
{
    json_auto_t *json = json_from_text(text, strlen(text), err);
    if (json && read_progress(json, progress, err))
        return true;
    job_progress_free(progress);
    return false;
}

void job_progress_free(struct job_progress *progress)
{
    free(progress->problem);
    free(progress->ending);
    string_list_free(&progress->findings);
    *progress = (struct job_progress){ 0 };
}

void job_request_free(struct job_request *request)
{
    target_free(&request->target);
    free(request->strategy);
    free(request->engine);
    *request = (struct job_request){ 0 };
}
