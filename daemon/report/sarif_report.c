/* A result as SARIF 2.1.0, shaped for GitHub code scanning: a rule for each kind of failure, paths
 * from the project's root, and a file in every location. Section numbers are the standard's. */
#include <ctype.h>

#include "daemon/report/formats.h"
#include "daemon/report/location.h"
#include "daemon/report/progress.h"
#include "daemon/report/project.h"
#include "daemon/report/stacks.h"
#include "daemon/report/steps.h"
#include "daemon/report/text.h"
#include "schedules/base/map.h"
#include "schedules/json_field.h"

#define SCHEMA_URI \
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
#define ROOT_NAME "%SRCROOT%"
#define MAX_TOLD_HOLDS 4

static const struct rule {
    const char *name, *what, *weakness;
} rules[] = {
    [FAILURE_ASSERT] = { "FailedAssertion", "An assertion fails, or the program aborts", "362" },
    [FAILURE_CRASH] = { "Crash", "The program crashes", "362" },
    [FAILURE_HEAP] = { "HeapMisuse", "Heap memory is used or freed after it was freed", "416" },
    [FAILURE_DEADLOCK] = { "Deadlock", "Threads wait for each other for ever", "833" },
    [FAILURE_HANG] = { "Hang", "The program never finishes", "835" },
    [FAILURE_SANITIZER] = { "SanitizerReport", "A sanitizer reports an error", "362" },
    [FAILURE_EXIT] = { "FailingExit", "The program exits with a failing status", "362" },
    [FAILURE_CHECK] = { "FailedCheck", "A check of the program's output fails", "362" },
};

struct log {
    const struct result *result;
    const char *root;
    json_t *artifacts;       /* locations that were worked out before, by their path */
    struct map fingerprints; /* how often each was given */
};

/* In a message, braces are doubled (3.11.5) and "[text](target)" is a link (3.11.6). */
static char *inert(const char *text)
{
    AUTO_FREE char *escaped = text_escape(text);
    char *result = must_alloc(strlen(escaped) + 1, 2), *end = result;
    for (const char *at = escaped; *at; at++) {
        *end++ = *at;
        if (*at == '{' || *at == '}')
            *end++ = *at;
        else if (at[0] == ']' && at[1] == '(')
            *end++ = ' ';
    }
    return result;
}

/* Takes over `text`. */
static json_t *message_of(char *text)
{
    AUTO_FREE char *safe = inert(text);
    free(text);
    return json_pack("{ss}", "text", safe);
}

static char *percent_encode(const char *scheme, const char *path)
{
    char *uri = must_alloc(strlen(scheme) + 3 * strlen(path) + 1, 1), *end = stpcpy(uri, scheme);
    for (const uint8_t *at = (const uint8_t *)path; *at; at++)
        end += sprintf(end, isalnum(*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    return uri;
}

static json_t *artifact_at(const char *path)
{
    AUTO_FREE char *uri = percent_encode(path[0] == '/' ? "file://" : "", path);
    return json_pack("{ss ss*}", "uri", uri, "uriBaseId", path[0] == '/' ? NULL : ROOT_NAME);
}

/* With no source file to name, that is the program. */
static json_t *artifact_of(struct log *log, const struct target *target, const struct frame *frame)
{
    if (!frame || !frame->file)
        return artifact_at(project_inside(log->root, target->path) ?: target->path);
    AUTO_FREE char *stated = project_stated_path(target, frame);
    if (!json_object_get(log->artifacts, stated)) {
        AUTO_FREE char *found = project_find(log->root, target, frame);
        const char *inside = frame->runtime ? NULL : project_inside(log->root, stated);
        json_object_set_new_nocheck(log->artifacts, stated, artifact_at(found ?: inside ?: stated));
    }
    return json_incref(json_object_get(log->artifacts, stated));
}

/* Takes over `text`, which may be NULL, as `frame` may. */
static json_t *location_of(struct log *log, const struct target *target, const struct frame *frame,
                           char *text)
{
    json_t *physical = json_pack("{so}", "artifactLocation", artifact_of(log, target, frame));
    json_t *location = json_pack("{so}", "physicalLocation", physical);
    if (frame && frame->file && frame->line) {
        json_put(physical, "region", json_pack("{so}", "startLine", json_count(frame->line)));
    } else if (frame) {
        AUTO_FREE char *address = location_of_frame(frame);
        AUTO_FREE char *name = text_escape(address);
        json_put(physical, "address", json_pack("{ss}", "fullyQualifiedName", name));
    }
    AUTO_FREE char *function = frame && frame->function ? text_escape(frame->function) : NULL;
    if (function)
        json_put(location, "logicalLocations",
                 json_pack("[{ss ss}]", "fullyQualifiedName", function, "kind", "function"));
    if (text)
        json_put(location, "message", message_of(text));
    return location;
}

static const struct frame *frame_in_project(struct log *log, const struct finding *finding,
                                            const struct place *place)
{
    VEC_EACH(frame, &place->stack) {
        json_auto_t *artifact = frame->runtime || !frame->file || !frame->line
                                    ? NULL
                                    : artifact_of(log, &finding->target, frame);
        if (json_object_get(artifact, "uriBaseId"))
            return frame;
    }
    return NULL;
}

/* An alert is shown only on a line of the project, so the first such line will do. */
static const struct frame *primary_frame(struct log *log, const struct finding *finding)
{
    const struct place *failing = finding->threads.len ? finding->threads.items : NULL;
    const struct frame *frame = failing ? frame_in_project(log, finding, failing) : NULL;
    VEC_EACH(slowdown, &finding->slowdowns)
        frame = frame ?: frame_in_project(log, finding, &slowdown->held)
                             ?: frame_in_project(log, finding, &slowdown->overtaken_by);
    return frame || !failing ? frame : call_stack_own_frame(&failing->stack);
}

static json_t *location_of_step(struct log *log, const struct finding *finding,
                                const struct place *place, const char *detail)
{
    const struct frame *frame =
        frame_in_project(log, finding, place) ?: call_stack_own_frame(&place->stack);
    return location_of(log, &finding->target, frame,
                       must_format("%s %s", thread_name_of(place->thread).text, detail));
}

static json_t *thread_flows_of(struct log *log, const struct finding *finding)
{
    json_t *flows = json_array();
    json_auto_t *by_thread = json_object();
    AUTO_VEC step_list steps = steps_of(finding);
    VEC_EACH(step, &steps) {
        struct thread_name name = thread_name_of(step->place->thread);
        if (!json_object_get(by_thread, name.text)) {
            json_put(by_thread, name.text, json_array());
            json_push(flows, json_pack("{ss sO}", "id", name.text, "locations",
                                       json_object_get(by_thread, name.text)));
        }
        json_push(json_object_get(by_thread, name.text),
                  json_pack("{so sI}", "location",
                            location_of_step(log, finding, step->place, step->detail),
                            "executionOrder", (json_int_t)(step - steps.items) + 1));
    }
    return flows;
}

static json_t *stacks_of(struct log *log, const struct finding *finding)
{
    json_t *stacks = json_array();
    AUTO(crowd_list_free) crowd_list crowds = stacks_crowds(finding);
    VEC_EACH(crowd, &crowds) {
        const struct place *place = crowd->place;
        json_t *frames = json_array();
        AUTO_VEC stack_rows rows = stacks_fold(&place->stack);
        VEC_EACH(row, &rows)
            if (row->frame)
                json_push(frames,
                          json_pack("{so so*}", "location",
                                    location_of(log, &finding->target, row->frame, NULL), "module",
                                    row->frame->module ? json_text(row->frame->module) : NULL));
        AUTO_FREE char *names = crowd_names(crowd);
        char *text = must_format("%s %s%s%s", names, place->state, place->detail ? ": " : "",
                                 place->detail ?: "");
        json_push(stacks, json_pack("{so so}", "message", message_of(text), "frames", frames));
    }
    return stacks;
}

/* Adds a related location, and tells of it with a link. */
static void tell_place(struct log *log, const struct finding *finding, const struct place *place,
                       const char *verb, json_t *related, struct terminal *text)
{
    json_t *location = location_of_step(log, finding, place, place->detail ?: verb);
    json_push(related, location);
    json_put(location, "id", json_count(json_array_size(related)));
    AUTO_FREE char *where = location_of_place(place);
    AUTO_FREE char *safe = inert(where);
    terminal_put(text, STYLE_PLAIN, " %s [%s](%zu) at %s.", thread_name_of(place->thread).text,
                 verb, json_array_size(related), safe);
}

static json_t *story_of(struct log *log, const struct finding *finding, json_t *related)
{
    struct transcript transcript;
    struct terminal *text = transcript_open(&transcript);
    AUTO_FREE char *headline = location_headline(finding);
    AUTO_FREE char *replay = result_replay_command(log->result, finding);
    AUTO_FREE char *safe_headline = inert(headline);
    AUTO_FREE char *safe_replay = inert(replay);
    terminal_put(text, STYLE_PLAIN, "%s.", safe_headline);
    for (size_t i = 0; i < MIN(finding->slowdowns.len, MAX_TOLD_HOLDS); i++) {
        const struct explained_slowdown *slowdown = &finding->slowdowns.items[i];
        tell_place(log, finding, &slowdown->held, "is held", related, text);
        if (slowdown->was_overtaken)
            tell_place(log, finding, &slowdown->overtaken_by, "gets ahead", related, text);
    }
    terminal_put(text, STYLE_PLAIN, " It replays %u/%u: %s", finding->reproduced, finding->tried,
                 safe_replay);
    AUTO_FREE char *story = transcript_close(&transcript);
    return json_pack("{ss}", "text", story);
}

static uint64_t hash_function(const struct place *place)
{
    return mix_text(0, place_own_function(place));
}

/* Made of names alone, so that it outlasts edits and rebuilds. */
static json_t *fingerprint_of(struct log *log, const struct finding *finding)
{
    const char *program = basename(finding->target.path);
    uint64_t hash = mix_text(finding->kind, program);
    if (finding->threads.len)
        hash = mix_in(hash, hash_function(finding->threads.items));
    VEC_EACH(slowdown, &finding->slowdowns)
        hash += hash_function(&slowdown->held) + hash_function(&slowdown->overtaken_by);
    AUTO_FREE char *text =
        must_format("%016lx:%lu", hash, ++*map_slot(&log->fingerprints, hash | 1));
    return json_pack("{ss}", "racefuzzFunctions/v1", text);
}

static json_t *suppressions_of(const struct result_entry *entry)
{
    if (entry->standing != STANDING_IGNORED)
        return json_array();
    AUTO_FREE char *reason = entry->remark && *entry->remark ? text_escape(entry->remark) : NULL;
    return json_pack("[{ss ss ss*}]", "kind", "external", "status", "accepted", "justification",
                     reason);
}

static json_t *result_of(struct log *log, const struct result_entry *entry)
{
    const struct finding *finding = &entry->finding;
    json_t *related = json_array(), *flows = thread_flows_of(log, finding);
    json_t *json = json_pack("{ss si ss so s[o] so}", "ruleId", failure_kind_name(finding->kind),
                             "ruleIndex", (int)finding->kind - FAILURE_ASSERT, "level",
                             standing_fails(entry->standing) ? "error" : "note", "message",
                             story_of(log, finding, related), "locations",
                             location_of(log, &finding->target, primary_frame(log, finding), NULL),
                             "relatedLocations", related);
    if (json_array_size(flows))
        json_put(json, "codeFlows", json_pack("[{sO}]", "threadFlows", flows));
    json_decref(flows);
    json_put(json, "stacks", stacks_of(log, finding));
    json_put(json, "partialFingerprints", fingerprint_of(log, finding));
    json_put(json, "suppressions", suppressions_of(entry));
    json_put(json, "properties",
             json_pack("{ss ss}", "id", finding->id, "standing", standing_key(entry->standing)));
    return json;
}

static json_t *rule_of(enum failure_kind kind)
{
    static const char help[] =
        "racefuzz held threads at the places named, as a busy machine could, and the program then "
        "failed again in a fresh process. 'racefuzz show ID' prints the steps and stacks, and "
        "'racefuzz replay ID --gdb' makes it happen in a debugger.";
    const struct rule *rule = &rules[kind];
    return json_pack(
        "{ss ss s{ss} s{ss+} s{ss} s{ss} s{s[sss+] ss ss}}", "id", failure_kind_name(kind), "name",
        rule->name, "shortDescription", "text", rule->what, "fullDescription", "text", rule->what,
        " when its threads run in a certain order.", "help", "text", help, "defaultConfiguration",
        "level", "error", "properties", "tags", "reliability", "concurrency", "external/cwe/cwe-",
        rule->weakness, "precision", "very-high", "problem.severity", "error");
}

static void notify(json_t *notifications, const char *level, char *text)
{
    json_push(notifications, json_pack("{ss so}", "level", level, "message", message_of(text)));
}

/* A finding that no longer fails is no result, so that its alert closes. */
static bool is_result(const struct result_entry *entry)
{
    return standing_fails(entry->standing) || entry->standing == STANDING_IGNORED;
}

static json_t *invocation_of(const struct result *result)
{
    json_t *notes = json_array();
    if (result->error)
        notify(notes, "error", must_strdup(result->error));
    AUTO_FREE char *summary = result_summary(result);
    for (char *rest = summary, *line; (line = strsep(&rest, "\n"));)
        notify(notes, result_is_untested(result) ? "warning" : "note", must_strdup(line));
    VEC_EACH(entry, &result->entries) {
        AUTO_FREE char *verdict = result_entry_verdict(entry);
        if (!is_result(entry))
            notify(notes, entry->standing == STANDING_NOT_SEEN ? "note" : "warning",
                   must_format("%s: %s", entry->finding.id, verdict));
    }
    return json_pack("{sb so so*}", "executionSuccessful", !result->error,
                     "toolExecutionNotifications", notes, "properties",
                     result->progress ? progress_to_json(result->progress) : NULL);
}

void sarif_report_write(FILE *out, const struct result *result)
{
    AUTO_FREE char *root = project_root();
    AUTO_FREE char *folder = must_format("%s/", root[1] ? root : "");
    json_auto_t *artifacts = json_object();
    struct log log = { result, root, artifacts, { 0 } };
    json_t *descriptors = json_array(), *results = json_array();
    for (size_t kind = FAILURE_ASSERT; kind < COUNT_OF(rules); kind++)
        json_push(descriptors, rule_of(kind));
    VEC_EACH(entry, &result->entries)
        if (is_result(entry))
            json_push(results, result_of(&log, entry));
    map_free(&log.fingerprints);
    json_t *driver = json_pack("{ss ss so}", "name", "racefuzz", "semanticVersion",
                               RACEFUZZ_VERSION, "rules", descriptors);
    json_auto_t *json =
        json_pack("{ss ss s[{s{so} s{so} s[o] so}]}", "$schema", SCHEMA_URI, "version", "2.1.0",
                  "runs", "tool", "driver", driver, "originalUriBaseIds", ROOT_NAME,
                  artifact_at(folder), "invocations", invocation_of(result), "results", results);
    json_print(out, json);
}
