#include "schedules/schedule_json.h"

#include <assert.h>
#include <inttypes.h>

#include "schedules/base/excerpt.h"

#define MAX_IDENTITY_DIGITS 1024
#define SITE_KEYS "module", "offset", "function", "file", "line", "landmark"

static const char *const until_names[] = {
    [UNTIL_IDLE] = "idle",
    [UNTIL_PASSES] = "passes",
    [UNTIL_ARRIVES] = "arrives",
    [UNTIL_STOPS] = "stops",
};

/* False unless exactly one module has this name. */
static bool find_module(const module_table *modules, const char *name, uint32_t *index)
{
    size_t matches = 0;
    for (uint32_t i = 0; i < modules->len; i++) {
        if (modules->items[i].name && strcmp(modules->items[i].name, name) == 0) {
            *index = i;
            matches++;
        }
    }
    return matches == 1;
}

/* The name reads better; the index serves where the name would not lead back to the module. */
static json_t *module_reference(const module_table *modules, uint32_t index)
{
    assert(index < modules->len);
    const char *name = modules->items[index].name;
    uint32_t found = 0;
    if (name && json_is_utf8(name) && find_module(modules, name, &found))
        return json_text(name);
    return json_count(index);
}

static json_t *landmark_to_json(const struct landmark *landmark)
{
    json_t *json = json_object();
    json_put(json, "symbol", json_bytes(landmark->symbol));
    json_put(json, "size", json_count(landmark->size));
    json_put(json, "index", json_count(landmark->index));
    json_put(json, "first_line", json_count(landmark->first_line));
    json_put(json, "code", json_hex(landmark->code));
    json_put(json, "nearby", json_hex(landmark->nearby));
    return json;
}

static void put_site(json_t *json, const struct schedule *schedule, site_id site)
{
    if (!site)
        return;
    json_put(json, "module", module_reference(&schedule->modules, site_module(site)));
    json_put(json, "offset", json_hex(site_offset(site)));
    const struct site_label *label = schedule_find_label(schedule, site);
    if (!label)
        return;
    json_put(json, "function", json_bytes(label->function));
    json_put(json, "file", json_bytes(label->file));
    if (label->line)
        json_put(json, "line", json_count(label->line));
    if (label->landmark.size)
        json_put(json, "landmark", landmark_to_json(&label->landmark));
}

static json_t *point_to_json(const struct schedule *schedule, struct point point)
{
    json_t *json = json_object();
    json_put(json, "thread", json_text(thread_name_of(point.thread).text));
    json_put(json, "arrival", json_count(point.arrival));
    put_site(json, schedule, point.site);
    return json;
}

static json_t *slowdown_to_json(const struct schedule *schedule, const struct slowdown *slowdown)
{
    assert((size_t)slowdown->until < COUNT_OF(until_names));
    json_t *json = json_object();
    json_put(json, "at", point_to_json(schedule, slowdown->at));
    json_put(json, "until", json_text(until_names[slowdown->until]));
    struct point other = slowdown->other;
    if (slowdown->until == UNTIL_STOPS)
        other.site = 0;
    if (slowdown->until != UNTIL_IDLE)
        json_put(json, "other", point_to_json(schedule, other));
    json_put(json, "limit_ns", json_count(slowdown->limit_ns));
    if (slowdown->buffered.site)
        json_put(json, "buffered", point_to_json(schedule, slowdown->buffered));
    return json;
}

/* Appends an empty object to the list under `key`, which is thus left out until it is needed. */
static json_t *new_entry(json_t *json, const char *key)
{
    if (!json_object_get(json, key))
        json_put(json, key, json_array());
    json_t *entry = json_object();
    json_push(json_object_get(json, key), entry);
    return entry;
}

json_t *schedule_to_json(const struct schedule *schedule)
{
    json_t *json = json_object();
    json_put(json, "format", json_count(SCHEDULE_FORMAT));
    json_put(json, "seed", json_count(schedule->setting.seed));
    json_put(json, "epoch_s", json_count(schedule->setting.epoch_s));
    json_put(json, "tick_ns", json_count(schedule->setting.tick_ns));
    json_put(json, "time_limit_ns", json_count(schedule->setting.time_limit_ns));
    json_put(json, "cpu_features", json_hex(schedule->setting.cpu_features));
    VEC_EACH(module, &schedule->modules) {
        json_t *entry = new_entry(json, "modules");
        json_put(entry, "name", json_bytes(module->name ? module->name : ""));
        json_put(entry, "identity", json_text(module->identity));
    }
    json_t *slowdowns = json_array();
    VEC_EACH(slowdown, &schedule->plan.slowdowns)
        json_push(slowdowns, slowdown_to_json(schedule, slowdown));
    json_put(json, "slowdowns", slowdowns);
    VEC_EACH(site, &schedule->plan.checked)
        put_site(new_entry(json, "checked"), schedule, *site);
    VEC_EACH(yield, &schedule->setting.yields) {
        json_t *entry = new_entry(json, "yields");
        put_site(entry, schedule, yield->site);
        json_put(entry, "period", json_count(yield->period));
        json_put(entry, "tick_ns", json_count(yield->tick_ns));
    }
    VEC_EACH(thread, &schedule->setting.deaths)
        json_put(new_entry(json, "deaths"), "thread", json_text(thread_name_of(*thread).text));
    return json;
}

static bool get_positive(const json_t *json, const char *key, uint64_t *out, struct error *err)
{
    if (!json_get_u64(json, key, REQUIRED, out, err))
        return false;
    return *out > 0 || fail(err, "\"%s\" must be at least 1", key);
}

static bool read_module(const json_t *json, struct schedule *schedule, struct error *err)
{
    static const char *const keys[] = { "name", "identity", NULL };
    AUTO_FREE char *name = NULL;
    AUTO_FREE char *identity = NULL;
    if (!json_check_keys(json, keys, err) || !json_get_bytes(json, "name", REQUIRED, &name, err) ||
        !json_get_bytes(json, "identity", REQUIRED, &identity, err))
        return false;
    if (!json_is_hex(identity, MAX_IDENTITY_DIGITS))
        return fail(err, "\"identity\" must be lower-case hex digits");
    size_t next = schedule->modules.len;
    if (module_table_intern(&schedule->modules, identity, name) != next)
        return fail(err, "an earlier module has the same identity");
    return true;
}

static bool read_module_reference(const json_t *json, const module_table *modules, uint32_t *index,
                                  struct error *err)
{
    const char *name = json_string_value(json_object_get(json, "module"));
    if (name && !find_module(modules, name, index))
        return fail(err, "\"modules\" must list \"%s\" exactly once", excerpt_of(name).text);
    if (!name && !json_get_u32(json, "module", REQUIRED, index, err))
        return false;
    return *index < modules->len || fail(err, "there is no module %" PRIu32, *index);
}

static bool read_landmark(const json_t *site, struct landmark *landmark, struct error *err)
{
    const json_t *json = NULL;
    if (!json_get(site, "landmark", OPTIONAL, JSON_OBJECT, &json, err))
        return false;
    if (!json || landmark->size || landmark->symbol)
        return true;
    return (json_get_bytes(json, "symbol", OPTIONAL, &landmark->symbol, err) &&
            json_get_u32(json, "size", REQUIRED, &landmark->size, err) &&
            json_get_u32(json, "index", REQUIRED, &landmark->index, err) &&
            json_get_u32(json, "first_line", OPTIONAL, &landmark->first_line, err) &&
            json_get_u64(json, "code", REQUIRED, &landmark->code, err) &&
            json_get_u64(json, "nearby", REQUIRED, &landmark->nearby, err)) ||
           fail_while(err, "landmark");
}

/* Where several mentions of a site give a field, the first counts. */
static bool read_label(const json_t *json, struct site_label *label, struct error *err)
{
    AUTO_FREE char *function = NULL;
    AUTO_FREE char *file = NULL;
    uint32_t line = 0;
    if (!json_get_bytes(json, "function", OPTIONAL, &function, err) ||
        !json_get_bytes(json, "file", OPTIONAL, &file, err) ||
        !json_get_u32(json, "line", OPTIONAL, &line, err))
        return false;
    if (!label->function)
        label->function = TAKE_PTR(function);
    if (!label->file)
        label->file = TAKE_PTR(file);
    if (!label->line)
        label->line = line;
    return read_landmark(json, &label->landmark, err);
}

static bool read_site(const json_t *json, struct schedule *schedule, site_id *site,
                      struct error *err)
{
    uint32_t module = 0;
    uint64_t offset = 0;
    if (!read_module_reference(json, &schedule->modules, &module, err) ||
        !json_get_u64(json, "offset", REQUIRED, &offset, err))
        return false;
    if (offset >> SITE_OFFSET_BITS)
        return fail(err, "\"offset\" does not fit in %d bits", SITE_OFFSET_BITS);
    *site = site_make(module, offset);
    return read_label(json, schedule_label(schedule, *site), err);
}

static bool read_point(const json_t *slowdown, const char *key, bool has_site,
                       struct schedule *schedule, struct point *point, struct error *err)
{
    static const char *const with_site[] = { "thread", "arrival", SITE_KEYS, NULL };
    static const char *const without_site[] = { "thread", "arrival", NULL };
    const json_t *json = NULL;
    if (!json_get(slowdown, key, REQUIRED, JSON_OBJECT, &json, err))
        return false;
    if (!json_check_keys(json, has_site ? with_site : without_site, err) ||
        !json_get_thread(json, &point->thread, err) ||
        !get_positive(json, "arrival", &point->arrival, err) ||
        (has_site && !read_site(json, schedule, &point->site, err)))
        return fail_while(err, "%s", key);
    return true;
}

static bool read_until(const json_t *json, enum until *until, struct error *err)
{
    const json_t *name = NULL;
    if (!json_get(json, "until", REQUIRED, JSON_STRING, &name, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(until_names); i++) {
        if (strcmp(json_string_value(name), until_names[i]) == 0) {
            *until = (enum until)i;
            return true;
        }
    }
    return fail(err, "\"until\" must be idle, passes, arrives or stops");
}

static bool read_slowdown(const json_t *json, struct schedule *schedule, struct error *err)
{
    static const char *const keys[] = { "at", "until", "other", "limit_ns", "buffered", NULL };
    struct slowdown *slowdown = VEC_PUSH(&schedule->plan.slowdowns, (struct slowdown){ 0 });
    if (!json_check_keys(json, keys, err) ||
        !read_point(json, "at", true, schedule, &slowdown->at, err) ||
        !read_until(json, &slowdown->until, err) ||
        !json_get_u64(json, "limit_ns", REQUIRED, &slowdown->limit_ns, err))
        return false;
    if (slowdown->until == UNTIL_IDLE && json_object_get(json, "other"))
        return fail(err, "a hold until idle has no \"other\"");
    if (slowdown->until != UNTIL_IDLE &&
        !read_point(json, "other", slowdown->until != UNTIL_STOPS, schedule, &slowdown->other, err))
        return false;
    if (!json_object_get(json, "buffered"))
        return true;
    if (!read_point(json, "buffered", true, schedule, &slowdown->buffered, err))
        return false;
    return slowdown->buffered.thread == slowdown->at.thread ||
           fail(err, "the buffered store must be the held thread's");
}

static bool read_checked(const json_t *json, struct schedule *schedule, struct error *err)
{
    static const char *const keys[] = { SITE_KEYS, NULL };
    site_id *site = VEC_PUSH(&schedule->plan.checked, 0);
    return json_check_keys(json, keys, err) && read_site(json, schedule, site, err);
}

static bool read_death(const json_t *json, struct schedule *schedule, struct error *err)
{
    static const char *const keys[] = { "thread", NULL };
    return json_check_keys(json, keys, err) &&
           json_get_thread(json, VEC_PUSH(&schedule->setting.deaths, 0), err);
}

static bool read_yield(const json_t *json, struct schedule *schedule, struct error *err)
{
    static const char *const keys[] = { SITE_KEYS, "period", "tick_ns", NULL };
    struct yield_site *yield = VEC_PUSH(&schedule->setting.yields, (struct yield_site){ 0 });
    return json_check_keys(json, keys, err) && read_site(json, schedule, &yield->site, err) &&
           get_positive(json, "period", &yield->period, err) &&
           json_get_u64(json, "tick_ns", REQUIRED, &yield->tick_ns, err);
}

/* Modules come first: the others refer to them. */
static const struct list_rule {
    const char *key;
    size_t max_len;
    bool (*read_entry)(const json_t *json, struct schedule *schedule, struct error *err);
} list_rules[] = {
    { "modules", SCHEDULE_MAX_MODULES, read_module },
    { "slowdowns", SCHEDULE_MAX_SLOWDOWNS, read_slowdown },
    { "checked", SCHEDULE_MAX_SITES, read_checked },
    { "yields", SCHEDULE_MAX_SITES, read_yield },
    { "deaths", SCHEDULE_MAX_DEATHS, read_death },
};

static bool read_list(const json_t *json, const struct list_rule *rule, struct schedule *schedule,
                      struct error *err)
{
    const json_t *list = NULL;
    if (!json_get_list(json, rule->key, rule->max_len, &list, err))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!rule->read_entry(json_array_get(list, i), schedule, err))
            return fail_while(err, "%s[%zu]", rule->key, i);
    return true;
}

static bool read_schedule(const json_t *json, struct schedule *schedule, struct error *err)
{
    static const char *const keys[] = { "format",       "seed",    "tick_ns",   "time_limit_ns",
                                        "cpu_features", "modules", "slowdowns", "checked",
                                        "yields",       "epoch_s", "deaths",    NULL };
    uint64_t format = 0;
    if (!get_positive(json, "format", &format, err))
        return false;
    if (format > SCHEDULE_FORMAT)
        return fail(err, "format %" PRIu64 " is from a newer racefuzz; this one reads format %d",
                    format, SCHEDULE_FORMAT);
    struct setting *setting = &schedule->setting;
    if (!json_check_keys(json, keys, err) ||
        !json_get_u64(json, "seed", REQUIRED, &setting->seed, err) ||
        !json_get_u64(json, "epoch_s", OPTIONAL, &setting->epoch_s, err) ||
        !get_positive(json, "tick_ns", &setting->tick_ns, err) ||
        !json_get_u64(json, "time_limit_ns", REQUIRED, &setting->time_limit_ns, err) ||
        !json_get_u64(json, "cpu_features", REQUIRED, &setting->cpu_features, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(list_rules); i++)
        if (!read_list(json, &list_rules[i], schedule, err))
            return false;
    return true;
}

bool schedule_from_json(const json_t *json, struct schedule *schedule, struct error *err)
{
    *schedule = (struct schedule){ 0 };
    if (read_schedule(json, schedule, err))
        return true;
    schedule_free(schedule);
    return fail_while(err, "schedule");
}

bool schedule_from_text(const char *text, size_t len, struct schedule *schedule, struct error *err)
{
    *schedule = (struct schedule){ 0 };
    json_auto_t *json = json_from_text(text, len, err);
    return json && schedule_from_json(json, schedule, err);
}
