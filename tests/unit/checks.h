/* cmocka, with the headers that it needs first, and assertions about text. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Both cmocka and schedules/base/error.h define fail(). In a test it is cmocka's. */
#include "schedules/base/error.h"
#undef fail
#include <cmocka.h>

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("expected\n%s\nin\n%s", part, text);
}

static inline void assert_lacks(const char *text, const char *part)
{
    if (strstr(text, part))
        fail_msg("did not expect\n%s\nin\n%s", part, text);
}
