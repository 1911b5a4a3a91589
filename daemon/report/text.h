/* Text from targets, users and corpora may hold any bytes. These functions make it fit to be shown.
 * Every result is the caller's to free. */
#pragma once

#include <stdint.h>

#include "schedules/target.h"

/* Spells out whatever a terminal could act on or hide: control characters (newline and tab too),
 * C1 controls, bidirectional and invisible formatting characters, and bytes that are not UTF-8.
 * Escaping a second time changes nothing. */
char *text_escape(const char *text);
/* The columns that `text` takes once it is escaped. */
size_t text_width(const char *text);
/* Escapes `text` and cuts it to `columns`, marking a cut with "...". */
char *text_clip(const char *text, size_t columns);
/* One line of a file or of a program's output: tabs become spaces, and a final CR is dropped. */
char *text_from_line(const char *bytes, size_t len);
/* A word that a shell reads back as `text`, and in which text_escape() finds nothing to change. */
char *text_shell_quote(const char *text);
/* `program` and the target's arguments, each quoted like that. */
char *text_shell_command(const char *program, const struct target *target);

struct short_text {
    char text[40];
};

/* "1,520" */
struct short_text text_count(uint64_t count);
/* "0.06 s", "12.5 s", "3 min 20 s", "8 h 5 min" */
struct short_text text_seconds(double seconds);

static inline const char *text_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
