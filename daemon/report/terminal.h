/* Where text for people goes. All that is printed here passes through text_escape(), so the only
 * control characters that reach a terminal are the ones that this module adds. */
#pragma once

#include <stdio.h>

#include "schedules/base/error.h"

enum style { STYLE_PLAIN, STYLE_STRONG, STYLE_FAINT, STYLE_BAD, STYLE_WARNING, STYLE_GOOD };

struct terminal {
    FILE *file; /* NULL discards */
    unsigned columns;
    bool interactive, colour;
    int write_errno; /* of the first write that failed, or 0 */
};

/* Honours NO_COLOR, TERM=dumb and, where `file` has no width of its own, COLUMNS. */
struct terminal terminal_of(FILE *file);
/* A terminal whose text is kept, for a report file to quote. It must not move once opened. */
struct transcript {
    struct terminal terminal;
    char *text;
    size_t len;
};

struct terminal *transcript_open(struct transcript *transcript);
/* All that was printed, for free(). */
char *transcript_close(struct transcript *transcript);

/* Notices a resized window. */
void terminal_measure(struct terminal *terminal);

/* A newline in `format` is escaped like any other: lines end through the next two functions. */
PRINTF_LIKE(3) void terminal_put(struct terminal *terminal, enum style, const char *format, ...);
PRINTF_LIKE(3) void terminal_line(struct terminal *terminal, enum style, const char *format, ...);
void terminal_newline(struct terminal *terminal);
/* Puts `text`, then spaces up to `width`. */
void terminal_cell(struct terminal *terminal, enum style, const char *text, size_t width);
/* Puts `text` from column `indent`, where the cursor must be, breaking it between words. Ends the
 * line. */
void terminal_paragraph(struct terminal *terminal, size_t indent, const char *text);
/* Blanks the cursor's line and returns to its start. Interactive terminals only. */
void terminal_erase_line(struct terminal *terminal);
void terminal_flush(struct terminal *terminal);
