/* One finding, as part of a page. */
#pragma once

#include "daemon/report/result.h"

extern const char html_finding_style[];

/* An <article> whose anchor is "f" and the entry's index. */
void html_finding_write(FILE *out, const struct result *result, const struct result_entry *entry);
/* Text in which `backquotes` mark code, as do glibc's `quotes'. */
void html_finding_put_prose(FILE *out, const char *text);
/* The class that colours a standing. */
const char *html_finding_tone(enum standing standing);
