/* Errors are one line of text. The origin says what failed, callers prefix what they were doing,
 * and only main() prints. Every helper returns false, so `return fail(...)` ends a function. */
#pragma once

#include <stdbool.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

struct error {
    char text[768];
};

__attribute__((nonnull)) PRINTF_LIKE(2) void error_set(struct error *err, const char *format, ...);
/* Appends ": " and the text of errno. */
__attribute__((nonnull))
PRINTF_LIKE(2) void error_set_errno(struct error *err, const char *format, ...);
/* Puts the text and ": " in front of what `err` already says. */
__attribute__((nonnull))
PRINTF_LIKE(2) void error_prefix(struct error *err, const char *format, ...);

/* Inline, so that static analysis sees the result. */
static inline bool error_result(void)
{
    return false;
}

#define fail(...) (error_set(__VA_ARGS__), error_result())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), error_result())
#define fail_while(...) (error_prefix(__VA_ARGS__), error_result())
