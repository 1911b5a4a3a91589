#include "schedules/target.h"

/* docs/formats.md repeats this list. The locale categories are spelled out because ssh forwards
 * every LC_* variable, so people pass other things under such names. */
static const char *const stored_names[] = {
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LD_BIND_NOW",
    "GLIBC_TUNABLES",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_ADDRESS",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NAME",
    "LC_NUMERIC",
    "LC_PAPER",
    "LC_TELEPHONE",
    "LC_TIME",
    "TZ",
    "RUST_BACKTRACE",
    "RUST_TEST_THREADS",
    "OMP_NUM_THREADS",
    "GOMAXPROCS",
};

bool target_env_is_stored(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(stored_names); i++)
        if (strcmp(name, stored_names[i]) == 0)
            return true;
    return false;
}

/* racefuzz sets the first two itself, and the shell points `_` at racefuzz. */
static bool is_left_out(const char *name)
{
    return strcmp(name, "TMPDIR") == 0 || strncmp(name, "RACEFUZZ_", strlen("RACEFUZZ_")) == 0 ||
           strcmp(name, "_") == 0;
}

/* Each argument is "K" or "K=V". */
static bool same_name(const char *a, const char *b)
{
    for (; *a && *a != '='; a++, b++)
        if (*a != *b)
            return false;
    return !*b || *b == '=';
}

static char **find_name(const string_list *list, const char *name)
{
    VEC_EACH(entry, list)
        if (same_name(*entry, name))
            return entry;
    return NULL;
}

/* As with env(1), the last value given for a name counts. */
static void drop_overridden(string_list *env)
{
    string_list kept = { 0 };
    VEC_EACH(entry, env) {
        char **earlier = find_name(&kept, *entry);
        if (earlier) {
            free(*earlier);
            *earlier = *entry;
        } else {
            VEC_PUSH(&kept, *entry);
        }
    }
    VEC_FREE(env);
    *env = kept;
}

void target_capture_env(struct target *target, char *const *environment)
{
    drop_overridden(&target->env);
    string_list_free(&target->env_names);
    for (char *const *entry = environment; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (!equals || equals == *entry)
            continue;
        AUTO_FREE char *name = must_format("%.*s", (int)(equals - *entry), *entry);
        if (is_left_out(name) || find_name(&target->env, name) ||
            find_name(&target->env_names, name))
            continue;
        if (target_env_is_stored(name))
            VEC_PUSH(&target->env, must_strdup(*entry));
        else
            VEC_PUSH(&target->env_names, TAKE_PTR(name));
    }
}

static char *entry_for(const char *name, char *const *environment)
{
    for (char *const *entry = environment; entry && *entry; entry++)
        if (same_name(*entry, name) && strchr(*entry, '='))
            return must_strdup(*entry);
    return must_format("%s~=", name);
}

static string_list string_list_copy(const string_list *from)
{
    string_list copy = { 0 };
    VEC_EACH(text, from)
        VEC_PUSH(&copy, must_strdup(*text));
    return copy;
}

void target_build_env(const struct target *target, char *const *environment, string_list *out)
{
    *out = string_list_copy(&target->env);
    VEC_EACH(name, &target->env_names)
        VEC_PUSH(out, entry_for(*name, environment));
}

void target_copy(struct target *to, const struct target *from)
{
    *to = *from;
    to->path = must_strdup(from->path);
    to->directory = must_strdup(from->directory);
    to->argv = string_list_copy(&from->argv);
    to->env = string_list_copy(&from->env);
    to->env_names = string_list_copy(&from->env_names);
    to->stdin_path = must_strdup(from->stdin_path);
    to->setup = must_strdup(from->setup);
    to->check = must_strdup(from->check);
    to->client = must_strdup(from->client);
    to->only = must_strdup(from->only);
    to->fail_on = must_strdup(from->fail_on);
}

void target_free(struct target *target)
{
    free(target->path);
    free(target->directory);
    string_list_free(&target->argv);
    string_list_free(&target->env);
    string_list_free(&target->env_names);
    free(target->stdin_path);
    free(target->setup);
    free(target->check);
    free(target->client);
    free(target->only);
    free(target->fail_on);
    *target = (struct target){ 0 };
}

void string_list_free(string_list *list)
{
    VEC_EACH(text, list)
        free(*text);
    VEC_FREE(list);
}
