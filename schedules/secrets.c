#include "schedules/secrets.h"

#include <ctype.h>

#include "schedules/base/map.h"

/* The shortest whole value, and the shortest part of one, that is masked wherever it stands.
 * Anything shorter would be met by chance. */
struct threshold {
    size_t whole, part;
};

static const struct threshold for_credentials = { 4, 8 }, for_others = { 8, 12 };

struct variable {
    const char *entry, *value; /* "NAME=VALUE", and the end of that */
    bool is_credential;
};

struct secrets {
    const struct target *target;
    const call_stack *failing; /* or NULL */
    VEC(struct variable) variables;
    struct map parts; /* 1 + the index of a variable, by the hash of each part of its value */
};

/* A text, and for each of its bytes the variable that it gives away, or NULL. */
struct marking {
    const char *text;
    size_t len;
    const struct variable **sources;
};

static int name_len(const char *entry)
{
    return (int)strcspn(entry, "=");
}

static uint64_t key_of(const char *bytes, size_t len)
{
    return mix_bytes(0, bytes, len) | 1;
}

bool secrets_names_a_credential(const char *entry)
{
    static const char *const signs[] = { "SECRET", "TOKEN", "PASS",  "_PW_",    "_PIN_",
                                         "KEY",    "CRED",  "AUTH_", "PRIVATE", "COOKIE" };
    AUTO_FREE char *name = must_format("_%.*s_", name_len(entry), entry);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strcasestr(name, signs[i]))
            return true;
    return strcasestr(name + 1, "_PWD_"); /* but not PWD itself */
}

static void add_variable(struct secrets *secrets, const char *entry)
{
    struct variable variable = { entry, entry + name_len(entry) + 1,
                                 secrets_names_a_credential(entry) };
    VEC_PUSH(&secrets->variables, variable);
    /* A path shares long parts with every other path, and a credential's path is no credential. */
    size_t len = strlen(variable.value);
    size_t part = (variable.is_credential ? for_credentials : for_others).part;
    bool is_path =
        *variable.value == '/' && (!variable.is_credential || strchr(variable.value, '.'));
    for (size_t i = 0; !is_path && i + part <= len; i++) {
        uint64_t *number = map_slot(&secrets->parts, key_of(variable.value + i, part));
        *number = *number ?: secrets->variables.len;
    }
}

struct secrets *secrets_new(const struct target *target, char *const *environment)
{
    struct secrets *secrets = must_alloc(1, sizeof *secrets);
    secrets->target = target;
    AUTO(map_free) struct map names = { 0 };
    VEC_EACH(name, &target->env_names)
        *map_slot(&names, key_of(*name, strlen(*name))) = true;
    for (char *const *entry = environment; entry && *entry; entry++)
        if (strchr(*entry, '=') && map_get(&names, key_of(*entry, name_len(*entry))))
            add_variable(secrets, *entry);
    return secrets;
}

void secrets_cleanup(struct secrets **secrets)
{
    VEC_FREE(&(*secrets)->variables);
    map_free(&(*secrets)->parts);
    free(TAKE_PTR(*secrets));
}

static void mark(struct marking *marking, size_t start, size_t len, const struct variable *variable)
{
    for (size_t i = start; i < start + len; i++)
        marking->sources[i] = marking->sources[i] ?: variable;
}

static void mark_whole(struct marking *marking, const char *value, size_t len,
                       const struct variable *variable)
{
    const char *end = marking->text + marking->len;
    for (const char *at = marking->text; (at = memmem(at, end - at, value, len)); at += len)
        mark(marking, at - marking->text, len, variable);
}

/* "NAME=VALUE", as from env(1), gives away a value of any length. */
static void mark_assignments(struct marking *marking, const struct variable *variable)
{
    size_t len = strlen(variable->entry), skipped = variable->value - variable->entry;
    for (const char *at = marking->text; (at = strstr(at, variable->entry)); at += len)
        if (at == marking->text || !(isalnum((uint8_t)at[-1]) || at[-1] == '_'))
            mark(marking, at - marking->text + skipped, len - skipped, variable);
}

static void mark_value(struct marking *marking, const struct variable *variable)
{
    size_t len = strlen(variable->value);
    if (len >= (variable->is_credential ? for_credentials : for_others).whole)
        mark_whole(marking, variable->value, len, variable);
    /* As in "postgres://user:password@host". */
    const char *scheme_end = strstr(variable->value, "://");
    const char *colon = scheme_end ? strchr(scheme_end + 1, ':') : NULL;
    const char *at_sign = colon ? strchr(colon, '@') : NULL;
    if (at_sign && (size_t)(at_sign - colon) > for_credentials.whole)
        mark_whole(marking, colon + 1, at_sign - colon - 1, variable);
}

static void mark_parts(struct marking *marking, const struct secrets *secrets, size_t len)
{
    for (size_t i = 0; i + len <= marking->len; i++) {
        uint64_t number = map_get(&secrets->parts, key_of(marking->text + i, len));
        if (number)
            mark(marking, i, len, &secrets->variables.items[number - 1]);
    }
}

/* Whether a finding tells `part` anyway. Hiding it would only spoil the report. */
static bool is_told(const struct secrets *secrets, const char *part)
{
    if (strstr(secrets->target->path, part) || strstr(secrets->target->directory, part))
        return true;
    if (secrets->failing)
        VEC_EACH(frame, secrets->failing)
            if (strstr(frame->function ?: "", part) || strstr(frame->file ?: "", part))
                return true;
    return false;
}

static char *replace_marked(const struct marking *marking, const struct secrets *secrets)
{
    VEC(char) result = { 0 };
    for (size_t start = 0, end = 0; start < marking->len; start = end) {
        const struct variable *variable = marking->sources[start];
        while (end < marking->len && marking->sources[end] == variable)
            end++;
        AUTO_FREE char *part = must_format("%.*s", (int)(end - start), marking->text + start);
        if (variable && (variable->is_credential || !is_told(secrets, part))) {
            free(part);
            part = must_format("${%.*s}", name_len(variable->entry), variable->entry);
        }
        for (const char *byte = part; *byte; byte++)
            VEC_PUSH(&result, *byte);
    }
    VEC_PUSH(&result, '\0');
    return result.items;
}

void secrets_mask(const struct secrets *secrets, char **text)
{
    if (!*text)
        return;
    AUTO_FREE char *original = *text;
    AUTO_FREE const struct variable **sources = must_alloc(strlen(original), sizeof *sources);
    struct marking marking = { original, strlen(original), sources };
    /* The first to mark a byte names it, so the surest go first. */
    VEC_EACH(variable, &secrets->variables)
        mark_assignments(&marking, variable);
    VEC_EACH(variable, &secrets->variables)
        mark_value(&marking, variable);
    mark_parts(&marking, secrets, for_credentials.part);
    mark_parts(&marking, secrets, for_others.part);
    *text = replace_marked(&marking, secrets);
}

void secrets_mask_text(char **text, const struct target *target, char *const *environment)
{
    AUTO(secrets_cleanup) struct secrets *secrets = secrets_new(target, environment);
    secrets_mask(secrets, text);
}

void secrets_mask_finding(struct finding *finding, char *const *environment)
{
    AUTO(secrets_cleanup) struct secrets *secrets = secrets_new(&finding->target, environment);
    secrets->failing = finding->threads.len ? &finding->threads.items[0].stack : NULL;
    secrets_mask(secrets, &finding->summary);
    secrets_mask(secrets, &finding->output);
}
