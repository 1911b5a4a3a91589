/* A result as JSON. docs/racefuzz.schema.json describes it. */
#include "daemon/report/progress.h"
#include "daemon/report/result.h"
#include "schedules/finding_json.h"

static json_t *entry_to_json(const struct result_entry *entry)
{
    json_t *json = finding_to_json(&entry->finding);
    json_put(json, "standing", json_text(standing_key(entry->standing)));
    json_put(json, "remark", json_text(entry->remark));
    if (entry->runs) {
        json_put(json, "runs", json_count(entry->runs));
        json_put(json, "seconds", json_real(entry->seconds));
    }
    return json;
}

static json_t *result_to_json(const struct result *result)
{
    json_t *json = json_object(), *findings = json_array(), *ignored = json_array();
    json_put(json, "command", json_text(result->command));
    json_put(json, "error", json_text(result->error));
    if (result->progress) {
        json_put(json, "engine", json_text(result->progress->is_live ? "live" : "serial"));
        json_object_update_new(json, progress_to_json(result->progress));
    }
    VEC_EACH(entry, &result->entries)
        json_push(entry->standing == STANDING_IGNORED ? ignored : findings, entry_to_json(entry));
    json_put(json, "findings", findings);
    json_put(json, "ignored", ignored);
    return json;
}

void json_report_write(FILE *out, const struct result *result)
{
    json_auto_t *json = result->json ? NULL : result_to_json(result);
    json_print(out, result->json ?: json);
}
