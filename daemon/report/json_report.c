/* A result as JSON. docs/racefuzz.schema.json describes it. */
#include "daemon/report/formats.h"
#include "daemon/report/progress.h"
#include "schedules/finding_json.h"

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
        json_push(entry->standing == STANDING_IGNORED ? ignored : findings,
                  result_entry_to_json(entry));
    json_put(json, "findings", findings);
    json_put(json, "ignored", ignored);
    if (result->coverage)
        json_put(json, "coverage", coverage_to_json(result->coverage));
    return json;
}

void json_report_write(FILE *out, const struct result *result)
{
    json_auto_t *json = result->json ? NULL : result_to_json(result);
    json_print(out, result->json ?: json);
}
