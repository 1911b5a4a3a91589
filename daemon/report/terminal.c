#include "daemon/report/terminal.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/report/text.h"

#define DEFAULT_COLUMNS 120
#define MAX_COLUMNS 1000

static const char *const style_codes[] = {
    [STYLE_PLAIN] = NULL,       [STYLE_STRONG] = "\033[1m",   [STYLE_FAINT] = "\033[2m",
    [STYLE_BAD] = "\033[1;31m", [STYLE_WARNING] = "\033[33m", [STYLE_GOOD] = "\033[32m",
};

struct terminal terminal_of(FILE *file)
{
    const char *term = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    const char *columns = getenv("COLUMNS");
    unsigned long width = columns ? strtoul(columns, NULL, 10) : 0;
    struct terminal terminal = {
        .file = file,
        .columns = width > 0 && width <= MAX_COLUMNS ? width : DEFAULT_COLUMNS,
        .interactive = isatty(fileno(file)) && !(term && strcmp(term, "dumb") == 0),
    };
    terminal.colour = terminal.interactive && !(no_colour && *no_colour);
    terminal_measure(&terminal);
    return terminal;
}

struct terminal *transcript_open(struct transcript *transcript)
{
    FILE *file = open_memstream(&transcript->text, &transcript->len);
    assert(file); /* lack of memory is fatal everywhere */
    transcript->terminal = (struct terminal){ .file = file, .columns = DEFAULT_COLUMNS };
    return &transcript->terminal;
}

char *transcript_close(struct transcript *transcript)
{
    fclose(transcript->terminal.file);
    return transcript->text;
}

void terminal_measure(struct terminal *terminal)
{
    struct winsize size;
    if (terminal->interactive && ioctl(fileno(terminal->file), TIOCGWINSZ, &size) == 0 &&
        size.ws_col > 0)
        terminal->columns = size.ws_col;
}

static void write_raw(struct terminal *terminal, const char *bytes)
{
    if (terminal->file && !terminal->write_errno && fputs(bytes, terminal->file) == EOF)
        terminal->write_errno = errno;
}

static void write_escaped(struct terminal *terminal, enum style style, const char *format,
                          va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0) {
        terminal->write_errno = ENOMEM;
        return;
    }
    AUTO_FREE char *escaped = text_escape(text);
    free(text);
    const char *code = terminal->colour ? style_codes[style] : NULL;
    if (code)
        write_raw(terminal, code);
    write_raw(terminal, escaped);
    if (code)
        write_raw(terminal, "\033[0m");
}

void terminal_put(struct terminal *terminal, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_escaped(terminal, style, format, args);
    va_end(args);
}

void terminal_line(struct terminal *terminal, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_escaped(terminal, style, format, args);
    va_end(args);
    terminal_newline(terminal);
}

void terminal_newline(struct terminal *terminal)
{
    write_raw(terminal, "\n");
}

void terminal_cell(struct terminal *terminal, enum style style, const char *text, size_t width)
{
    size_t used = text_width(text);
    terminal_put(terminal, style, "%s", text);
    terminal_put(terminal, STYLE_PLAIN, "%*s", (int)(width - MIN(used, width)), "");
}

void terminal_paragraph(struct terminal *terminal, size_t indent, const char *text)
{
    AUTO_FREE char *words = must_strdup(text);
    size_t column = indent;
    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        size_t width = text_width(word);
        if (column > indent && column + 1 + width > terminal->columns) {
            terminal_newline(terminal);
            terminal_cell(terminal, STYLE_PLAIN, "", indent);
            column = indent;
        }
        terminal_put(terminal, STYLE_PLAIN, "%s%s", column > indent ? " " : "", word);
        column += (column > indent) + width;
    }
    terminal_newline(terminal);
}

void terminal_erase_line(struct terminal *terminal)
{
    write_raw(terminal, "\r\033[K");
}

void terminal_flush(struct terminal *terminal)
{
    if (terminal->file && !terminal->write_errno && fflush(terminal->file) == EOF)
        terminal->write_errno = errno;
}
