#include "daemon/profile/sheet.h"

#include <stdarg.h>

#include "daemon/report/markup.h"
#include "daemon/report/text.h"

#define GAP 2
/* A wider cell, such as a C++ template's name, pushes its own row along and no other. */
#define WIDEST_ALIGNED 48

void sheet_free(struct sheet *sheet)
{
    free(sheet->title);
    VEC_FREE(&sheet->columns);
    string_list_free(&sheet->cells);
    VEC_FREE(&sheet->styles);
}

void sheet_add_column(struct sheet *sheet, const char *heading, bool is_number)
{
    VEC_PUSH(&sheet->columns, (struct sheet_column){ heading, is_number });
}

void sheet_add_row(struct sheet *sheet, enum style style)
{
    VEC_PUSH(&sheet->styles, style);
}

void sheet_add_cell(struct sheet *sheet, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (vasprintf(VEC_PUSH(&sheet->cells, NULL), format, args) < 0)
        abort();
    va_end(args);
}

static size_t width_of(const struct sheet *sheet, size_t column)
{
    size_t widest = strlen(sheet->columns.items[column].heading);
    for (size_t i = column; i < sheet->cells.len; i += sheet->columns.len) {
        size_t width = text_width(sheet->cells.items[i]);
        if (width <= WIDEST_ALIGNED)
            widest = MAX(widest, width);
    }
    return widest;
}

/* `cells` is NULL for the headings. Spaces wait for the next text, so that no line ends in them. */
static void print_row(struct terminal *out, const struct sheet *sheet, const size_t *widths,
                      char *const *cells, enum style style)
{
    size_t spaces = 0;
    for (size_t i = 0; i < sheet->columns.len; i++) {
        const struct sheet_column *column = &sheet->columns.items[i];
        const char *text = cells ? cells[i] : column->heading;
        size_t spare = widths[i] - MIN(widths[i], text_width(text));
        spaces += GAP + (column->is_number ? spare : 0);
        if (*text) {
            terminal_put(out, style, "%*s%s", (int)spaces, "", text);
            spaces = 0;
        }
        spaces += column->is_number ? 0 : spare;
    }
    terminal_newline(out);
}

void sheet_print(struct terminal *out, const struct sheet *sheet)
{
    if (!sheet->styles.len)
        return;
    AUTO_FREE size_t *widths = must_alloc(sheet->columns.len, sizeof *widths);
    for (size_t i = 0; i < sheet->columns.len; i++)
        widths[i] = width_of(sheet, i);
    terminal_newline(out);
    if (sheet->title)
        terminal_line(out, STYLE_STRONG, "%s", sheet->title);
    print_row(out, sheet, widths, NULL, STYLE_FAINT);
    for (size_t row = 0; row < sheet->styles.len; row++)
        print_row(out, sheet, widths, sheet->cells.items + row * sheet->columns.len,
                  sheet->styles.items[row]);
}

void sheet_write_html(FILE *out, const struct sheet *sheet)
{
    static const char *const classes[] = {
        [STYLE_FAINT] = "faint",
        [STYLE_BAD] = "bad",
        [STYLE_WARNING] = "warn",
        [STYLE_GOOD] = "good",
    };
    if (!sheet->styles.len)
        return;
    markup_put(out, "<h2>%s</h2>\n<div class=\"scroll\"><table><tr>", sheet->title);
    VEC_EACH(column, &sheet->columns)
        markup_put(out, "<th class=\"%s\">%s</th>", column->is_number ? "number" : "",
                   column->heading);
    char *const *cell = sheet->cells.items;
    VEC_EACH(style, &sheet->styles) {
        markup_put(out, "</tr>\n<tr class=\"%s\">", classes[*style]);
        VEC_EACH(column, &sheet->columns)
            markup_put(out, "<td class=\"%s\">%s</td>", column->is_number ? "number" : "mono",
                       *cell++);
    }
    fputs("</tr>\n</table></div>\n", out);
}
