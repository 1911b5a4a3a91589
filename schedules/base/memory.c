#include "schedules/base/memory.h"

#include <stdarg.h>
#include <stdio.h>

static void *or_abort(void *allocated)
{
    if (!allocated) {
        (void)fputs("racefuzz: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *must_alloc(size_t count, size_t size)
{
    return or_abort(calloc(count ? count : 1, size));
}

char *must_strdup(const char *text)
{
    return text ? or_abort(strdup(text)) : NULL;
}

char *must_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&text, format, args);
    va_end(args);
    return or_abort(len < 0 ? NULL : text);
}

void cleanup_free(void *pointer_to_pointer)
{
    void *pointer;
    memcpy(&pointer, pointer_to_pointer, sizeof pointer);
    free(pointer);
}

void cleanup_vec(void *vec)
{
    cleanup_free(vec); /* `items` comes first */
}

void *vec_grow(void *items, size_t *cap, size_t need, size_t size)
{
    *cap = MAX(need, *cap * 2 + 4);
    return or_abort(reallocarray(items, *cap, size));
}
