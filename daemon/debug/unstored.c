#include "daemon/debug/unstored.h"

#include <fcntl.h>
#include <stdio.h>

#include "schedules/secrets.h"

#define SHORTEST_CREDENTIAL 8 /* anything shorter would be met by chance */

static void add(struct unstored *unstored, const struct target *target, const char *variable)
{
    size_t len = strlen(variable), name_len = strcspn(variable, "=");
    VEC_EACH(stored, &target->env)
        if (strcmp(*stored, variable) == 0)
            return;
    if (name_len == 0 || name_len + 1 >= len)
        return;
    /* A path is also part of other paths, such as those by which a debugger finds libraries. */
    bool is_credential = secrets_names_a_credential(variable) &&
                         len - name_len > SHORTEST_CREDENTIAL && variable[name_len + 1] != '/';
    VEC_PUSH(&unstored->list,
             (struct unstored_variable){ must_strdup(variable), len, name_len, is_credential });
    unstored->longest = MAX(unstored->longest, len);
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct unstored_variable *a = left, *b = right;
    return COMPARE(b->len, a->len);
}

void unstored_collect(struct unstored *unstored, const struct target *target,
                      const struct tracee *tracee)
{
    AUTO(string_list_free) string_list given = { 0 };
    target_build_env(target, environ, &given);
    VEC_EACH(variable, &given)
        add(unstored, target, *variable);
    struct error ignored;
    int fd = tracee_open(tracee, "environ", O_RDONLY, &ignored);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    AUTO_FREE char *variable = NULL;
    for (size_t size = 0; file && getdelim(&variable, &size, '\0', file) > 0;)
        add(unstored, target, variable);
    if (file)
        fclose(file);
    /* One may be the start of another, which would no longer be found once that was blank. */
    VEC_SORT(&unstored->list, compare_longest_first);
}

void unstored_blank(const struct unstored *unstored, char *bytes, size_t len)
{
    char *end = bytes + len;
    for (char *sign = bytes; (sign = memchr(sign, '=', (size_t)(end - sign))); sign++) {
        VEC_EACH(known, &unstored->list) {
            size_t rest = known->len - known->name_len;
            if ((size_t)(sign - bytes) >= known->name_len && (size_t)(end - sign) >= rest &&
                sign[1] == known->text[known->name_len + 1] &&
                memcmp(sign - known->name_len, known->text, known->len) == 0)
                memset(sign + 1, '*', rest - 1);
        }
    }
    VEC_EACH(known, &unstored->list) {
        const char *value = known->text + known->name_len + 1;
        size_t size = strlen(value);
        for (char *at = bytes;
             known->is_credential && (at = memmem(at, (size_t)(end - at), value, size)); at += size)
            memset(at, '*', size);
    }
}

void unstored_free(struct unstored *unstored)
{
    VEC_EACH(known, &unstored->list)
        free(known->text);
    VEC_FREE(&unstored->list);
}
