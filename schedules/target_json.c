#include "schedules/target_json.h"

/* More than fit in the 6 MiB that execve(2) allows at most for strings and their pointers. */
#define MAX_STRINGS (1 << 20)

static json_t *strings_to_json(const string_list *strings)
{
    json_t *json = json_array();
    VEC_EACH(text, strings)
        json_push(json, json_bytes(*text));
    return json;
}

json_t *target_to_json(const struct target *target)
{
    json_t *json = json_object();
    json_put(json, "path", json_bytes(target->path));
    json_put(json, "directory", json_bytes(target->directory));
    json_put(json, "argv", strings_to_json(&target->argv));
    json_put(json, "env", strings_to_json(&target->env));
    json_put(json, "env_names", strings_to_json(&target->env_names));
    json_put(json, "stdin", json_bytes(target->stdin_path));
    json_put(json, "setup", json_bytes(target->setup));
    json_put(json, "check", json_bytes(target->check));
    json_put(json, "client", json_bytes(target->client));
    json_put(json, "only", json_bytes(target->only));
    if (target->network_host)
        json_put(json, "network_host", json_true());
    json_put(json, "fail_on", json_bytes(target->fail_on));
    json_t *ok_exit = json_array();
    for (size_t code = 0; code < COUNT_OF(target->ok_exit); code++)
        if (target->ok_exit[code])
            json_push(ok_exit, json_count(code));
    json_put(json, "ok_exit", ok_exit);
    json_put(json, "timeout_ns", json_count(target->timeout_ns));
    json_put(json, "max_stall_ns", json_count(target->max_stall_ns));
    json_put(json, "cpus", json_count(target->cpus));
    return json;
}

static bool read_path(const json_t *json, const char *key, enum presence presence, char **path,
                      struct error *err)
{
    if (!json_get_bytes(json, key, presence, path, err))
        return false;
    return !*path || **path == '/' || fail(err, "\"%s\" must be an absolute path", key);
}

static bool read_strings(const json_t *json, const char *key, string_list *strings,
                         struct error *err)
{
    const json_t *list = NULL;
    if (!json_get_list(json, key, MAX_STRINGS, &list, err))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_read_bytes(json_array_get(list, i), VEC_PUSH(strings, NULL), err))
            return fail_while(err, "%s[%zu]", key, i);
    return true;
}

static bool read_env(const json_t *json, struct target *target, struct error *err)
{
    if (!read_strings(json, "env", &target->env, err) ||
        !read_strings(json, "env_names", &target->env_names, err))
        return false;
    VEC_EACH(entry, &target->env)
        if (**entry == '=' || !strchr(*entry, '='))
            return fail(err, "env[%td] must be NAME=VALUE", entry - target->env.items);
    VEC_EACH(name, &target->env_names)
        if (!**name || strchr(*name, '='))
            return fail(err, "env_names[%td] must be a name", name - target->env_names.items);
    return true;
}

static bool read_ok_exit(const json_t *json, struct target *target, struct error *err)
{
    const json_t *list = NULL;
    if (!json_get_list(json, "ok_exit", COUNT_OF(target->ok_exit), &list, err))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        uint64_t code = (uint64_t)json_integer_value(entry);
        if (!json_is_integer(entry) || code >= COUNT_OF(target->ok_exit))
            return fail(err, "ok_exit[%zu] must be from 0 to 255", i);
        target->ok_exit[code] = true;
    }
    return true;
}

static bool read_target(const json_t *json, struct target *target, struct error *err)
{
    static const char *const keys[] = { "path",      "directory", "argv",       "env",
                                        "env_names", "stdin",     "setup",      "check",
                                        "fail_on",   "ok_exit",   "timeout_ns", "max_stall_ns",
                                        "cpus",      "client",    "only",       "network_host",
                                        NULL };
    if (!json_check_keys(json, keys, err) ||
        !read_path(json, "path", REQUIRED, &target->path, err) ||
        !read_path(json, "directory", REQUIRED, &target->directory, err) ||
        !read_strings(json, "argv", &target->argv, err) || !read_env(json, target, err) ||
        !read_path(json, "stdin", OPTIONAL, &target->stdin_path, err) ||
        !json_get_bytes(json, "setup", OPTIONAL, &target->setup, err) ||
        !json_get_bytes(json, "check", OPTIONAL, &target->check, err) ||
        !json_get_bytes(json, "fail_on", OPTIONAL, &target->fail_on, err) ||
        !json_get_bytes(json, "client", OPTIONAL, &target->client, err) ||
        !json_get_bytes(json, "only", OPTIONAL, &target->only, err) ||
        !read_ok_exit(json, target, err) ||
        !json_get_u64(json, "timeout_ns", REQUIRED, &target->timeout_ns, err) ||
        !json_get_u64(json, "max_stall_ns", REQUIRED, &target->max_stall_ns, err) ||
        !json_get_u32(json, "cpus", REQUIRED, &target->cpus, err))
        return false;
    if (!json_get_flag(json, "network_host", &target->network_host, err))
        return false;
    if (!target->argv.len)
        return fail(err, "\"argv\" is empty");
    if (target->cpus < 1 || target->cpus > TARGET_MAX_CPUS)
        return fail(err, "\"cpus\" must be from 1 to %d", TARGET_MAX_CPUS);
    return true;
}

bool target_from_json(const json_t *json, struct target *target, struct error *err)
{
    *target = (struct target){ 0 };
    if (read_target(json, target, err))
        return true;
    target_free(target);
    return fail_while(err, "target");
}
