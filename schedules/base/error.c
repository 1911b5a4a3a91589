#include "schedules/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose(struct error *err, const char *cause, const char *format, va_list args)
{
    struct error next;
    (void)vsnprintf(next.text, sizeof next.text, format, args);
    size_t used = strlen(next.text);
    if (cause && used + 3 < sizeof next.text) {
        size_t room = sizeof next.text - used;
        (void)snprintf(next.text + used, room, ": %.*s", (int)room - 3, cause);
    }
    *err = next;
}

void error_set(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, NULL, format, args);
    va_end(args);
}

void error_set_errno(struct error *err, const char *format, ...)
{
    int saved = errno;
    va_list args;
    va_start(args, format);
    compose(err, strerror(saved), format, args);
    va_end(args);
    errno = saved;
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, err->text, format, args);
    va_end(args);
}
