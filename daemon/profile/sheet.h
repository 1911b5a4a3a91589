/* A table of text, made once and then shown on a terminal or in a page. */
#pragma once

#include "daemon/report/terminal.h"
#include "schedules/target.h"

struct sheet_column {
    const char *heading;
    bool is_number;
};

struct sheet {
    char *title;
    VEC(struct sheet_column) columns;
    string_list cells;      /* row after row */
    VEC(enum style) styles; /* of each row */
};

void sheet_free(struct sheet *sheet);

void sheet_add_column(struct sheet *sheet, const char *heading, bool is_number);
void sheet_add_row(struct sheet *sheet, enum style style);
PRINTF_LIKE(2) void sheet_add_cell(struct sheet *sheet, const char *format, ...);

/* A sheet with no rows shows as nothing. */
void sheet_print(struct terminal *out, const struct sheet *sheet);
void sheet_write_html(FILE *out, const struct sheet *sheet);
