#include "schedules/secrets.h"

#include <ctype.h>
#include <stdio.h>

#include "schedules/base/map.h"

/* The shortest whole value, and the shortest part of one, that is masked wherever it stands.
 * Anything shorter would be met by chance. */
struct threshold {
    size_t whole, part;
};

static const struct threshold for_credentials = { 4, 8 }, for_others = { 8, 12 };

/* A text, and for each of its bytes the "NAME=VALUE" that it gives away, or NULL. */
struct marking {
    const char *text;
    size_t len;
    const char **sources;
};

static bool names_a_credential(const char *variable)
{
    static const char *const signs[] = { "SECRET", "TOKEN", "PASS", "_PWD",    "_PW",   "KEY",
                                         "CRED",   "AUTH",  "_PIN", "PRIVATE", "COOKIE" };
    AUTO_FREE char *name = must_format("_%.*s", (int)strcspn(variable, "="), variable);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strcasestr(name, signs[i]))
            return true;
    return false;
}

/* Whether the finding tells `part` anyway. Hiding it would only spoil the report. */
static bool is_told(const struct finding *finding, const char *part)
{
    const struct target *target = &finding->target;
    if (strstr(target->path, part) || strstr(target->directory, part))
        return true;
    VEC_EACH(stored, &target->env)
        if (strstr(*stored, part))
            return true;
    if (finding->threads.len)
        VEC_EACH(frame, &finding->threads.items[0].stack)
            if (strstr(frame->function ?: "", part) || strstr(frame->file ?: "", part))
                return true;
    return false;
}

static void mark(struct marking *marking, size_t start, size_t len, const char *variable)
{
    for (size_t i = start; i < start + len; i++)
        marking->sources[i] = marking->sources[i] ?: variable;
}

static void mark_whole(struct marking *marking, const char *value, size_t len, const char *variable)
{
    const char *end = marking->text + marking->len;
    for (const char *at = marking->text; (at = memmem(at, end - at, value, len)); at += len)
        mark(marking, at - marking->text, len, variable);
}

/* "NAME=VALUE", as from env(1), gives away a value of any length. */
static void mark_assignments(struct marking *marking, const char *variable)
{
    size_t len = strlen(variable), skipped = strcspn(variable, "=") + 1;
    for (const char *at = marking->text; (at = strstr(at, variable)); at += len)
        if (at == marking->text || !(isalnum((uint8_t)at[-1]) || at[-1] == '_'))
            mark(marking, at - marking->text + skipped, len - skipped, variable);
}

/* As in "postgres://user:password@host". */
static void mark_url_password(struct marking *marking, const char *value, const char *variable)
{
    const char *scheme_end = strstr(value, "://");
    const char *colon = scheme_end ? strchr(scheme_end + 1, ':') : NULL;
    const char *at_sign = colon ? strchr(colon, '@') : NULL;
    if (at_sign && (size_t)(at_sign - colon) > for_credentials.whole)
        mark_whole(marking, colon + 1, at_sign - colon - 1, variable);
}

static uint64_t key_of(const char *bytes, size_t len)
{
    return mix_bytes(0, bytes, len) | 1;
}

static void mark_parts(struct marking *marking, const struct map *parts, size_t len)
{
    for (size_t i = 0; i + len <= marking->len; i++) {
        const char *variable = (const char *)map_get(parts, key_of(marking->text + i, len));
        if (variable)
            mark(marking, i, len, variable);
    }
}

static void mark_variable(struct marking *marking, struct map *parts, const char *variable)
{
    const char *value = strchr(variable, '=') + 1;
    bool is_credential = names_a_credential(variable);
    struct threshold least = is_credential ? for_credentials : for_others;
    size_t len = strlen(value);
    mark_assignments(marking, variable);
    if (len >= least.whole)
        mark_whole(marking, value, len, variable);
    mark_url_password(marking, value, variable);
    /* Paths share long parts with every other path. */
    for (size_t i = 0; (is_credential || *value != '/') && i + least.part <= len; i++)
        *map_slot(parts, key_of(value + i, least.part)) = (uint64_t)variable;
}

static char *replace_marked(const struct marking *marking, const struct finding *finding)
{
    VEC(char) result = { 0 };
    for (size_t start = 0, end = 0; start < marking->len; start = end) {
        const char *variable = marking->sources[start];
        while (end < marking->len && marking->sources[end] == variable)
            end++;
        AUTO_FREE char *part = must_format("%.*s", (int)(end - start), marking->text + start);
        if (variable && (names_a_credential(variable) || !is_told(finding, part))) {
            free(part);
            part = must_format("${%.*s}", (int)strcspn(variable, "="), variable);
        }
        for (const char *byte = part; *byte; byte++)
            VEC_PUSH(&result, *byte);
    }
    VEC_PUSH(&result, '\0');
    return result.items;
}

static void mask(char **text, const struct finding *finding, const string_list *variables)
{
    if (!*text)
        return;
    AUTO_FREE char *original = *text;
    AUTO_FREE const char **sources = must_alloc(strlen(original), sizeof *sources);
    struct marking marking = { original, strlen(original), sources };
    AUTO(map_free) struct map parts = { 0 };
    for (size_t i = finding->target.env.len; i < variables->len; i++)
        mark_variable(&marking, &parts, variables->items[i]);
    mark_parts(&marking, &parts, for_credentials.part);
    mark_parts(&marking, &parts, for_others.part);
    *text = replace_marked(&marking, finding);
}

void secrets_mask_text(char **text, const struct target *target, char *const *environment)
{
    AUTO(string_list_free) string_list variables;
    target_build_env(target, environment, &variables);
    mask(text, &(struct finding){ .target = *target }, &variables);
}

void secrets_mask_finding(struct finding *finding, char *const *environment)
{
    AUTO(string_list_free) string_list variables;
    target_build_env(&finding->target, environment, &variables);
    mask(&finding->summary, finding, &variables);
    mask(&finding->output, finding, &variables);
}
