/* XML and HTML, into which any bytes go as text. Whatever text_escape() would spell out is spelt
 * out here too, so the result is well-formed UTF-8 that hides nothing, and is safe between tags and
 * in a quoted attribute. It is not safe in a URL, a style or a script. */
#pragma once

#include <stdio.h>

#include "schedules/base/error.h"

/* As fprintf(), but `format` alone is markup: each %s is escaped, and NULL is empty. Knows %s and
 * %% and the conversions of numbers, with no `*`. */
PRINTF_LIKE(2) void markup_put(FILE *out, const char *format, ...);
/* Text that keeps its line breaks. */
void markup_lines(FILE *out, const char *text);

/* A page that loads nothing, and runs no script but its own. The shared style follows the reader's
 * choice of light or dark; markup.c lists its variables and classes. */
struct markup_page {
    const char *title;  /* text */
    const char *style;  /* constant CSS besides the shared style, or NULL */
    const char *script; /* a constant script that runs once the page is loaded, or NULL */
};

/* The content goes between the two, inside <main>. */
void markup_page_begin(FILE *out, const struct markup_page *page);
void markup_page_end(FILE *out);
