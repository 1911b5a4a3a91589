#include "daemon/debug/secrets.h"

#include <fcntl.h>
#include <stdio.h>

static void add(struct secrets *secrets, const struct target *target, const char *variable)
{
    size_t len = strlen(variable), name_len = strcspn(variable, "=");
    VEC_EACH(stored, &target->env)
        if (strcmp(*stored, variable) == 0)
            return;
    if (name_len == 0 || name_len + 1 >= len)
        return;
    VEC_PUSH(&secrets->list, (struct secret){ must_strdup(variable), len, name_len });
    secrets->longest = MAX(secrets->longest, len);
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct secret *a = left, *b = right;
    return COMPARE(b->len, a->len);
}

void secrets_collect(struct secrets *secrets, const struct target *target,
                     const struct tracee *tracee)
{
    AUTO(string_list_free) string_list given = { 0 };
    target_build_env(target, environ, &given);
    VEC_EACH(variable, &given)
        add(secrets, target, *variable);
    struct error ignored;
    int fd = tracee_open(tracee, "environ", O_RDONLY, &ignored);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    AUTO_FREE char *variable = NULL;
    for (size_t size = 0; file && getdelim(&variable, &size, '\0', file) > 0;)
        add(secrets, target, variable);
    if (file)
        fclose(file);
    /* One may be the start of another, which would no longer be found once that was blank. */
    VEC_SORT(&secrets->list, compare_longest_first);
}

void secrets_blank(const struct secrets *secrets, char *bytes, size_t len)
{
    char *end = bytes + len;
    for (char *sign = bytes; (sign = memchr(sign, '=', (size_t)(end - sign))); sign++) {
        VEC_EACH(secret, &secrets->list) {
            size_t rest = secret->len - secret->name_len;
            if ((size_t)(sign - bytes) >= secret->name_len && (size_t)(end - sign) >= rest &&
                sign[1] == secret->text[secret->name_len + 1] &&
                memcmp(sign - secret->name_len, secret->text, secret->len) == 0)
                memset(sign + 1, '*', rest - 1);
        }
    }
}

void secrets_free(struct secrets *secrets)
{
    VEC_EACH(secret, &secrets->list)
        free(secret->text);
    VEC_FREE(&secrets->list);
}
