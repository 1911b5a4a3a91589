#include "daemon/report/steps.h"

#include "daemon/report/location.h"
#include "daemon/report/text.h"
#include "schedules/thread_name.h"

#define MARGIN 2
#define GAP 2
#define MAX_TITLE 28
#define MIN_PITCH 20 /* columns closer than this no longer read as columns */

struct row {
    size_t column;
    char *location;
    const char *detail;
};

struct column {
    thread_id thread;
    char *title;
    size_t start, width;
};

struct table {
    VEC(struct row) rows;
    VEC(struct column) columns;
    size_t location_width, title_width;
};

static void table_free(struct table *table)
{
    VEC_EACH(row, &table->rows)
        free(row->location);
    VEC_EACH(column, &table->columns)
        free(column->title);
    VEC_FREE(&table->rows);
    VEC_FREE(&table->columns);
}

/* The thread's name and its start routine: the outermost frame that is the program's own. */
static char *title_of(const struct place *place)
{
    const char *routine = NULL;
    VEC_EACH(frame, &place->stack)
        if (!frame->runtime && frame->function && strcmp(frame->function, "_start") != 0)
            routine = frame->function;
    struct thread_name name = thread_name_of(place->thread);
    AUTO_FREE char *title = must_format("%s %s", name.text, routine ? routine : "");
    return routine ? text_clip(title, MAX_TITLE) : must_strdup(name.text);
}

static void add_row(struct table *table, const struct place *place, const char *default_detail)
{
    size_t column = 0;
    while (column < table->columns.len && table->columns.items[column].thread != place->thread)
        column++;
    if (column == table->columns.len) {
        char *title = title_of(place);
        VEC_PUSH(&table->columns, (struct column){ .thread = place->thread, .title = title });
        table->title_width = MAX(table->title_width, text_width(title));
    }
    struct row row = { column, location_of_place(place), place->detail ?: default_detail };
    VEC_PUSH(&table->rows, row);
    table->location_width = MAX(table->location_width, text_width(row.location));
}

static void add_rows(struct table *table, const struct finding *finding)
{
    VEC_EACH(step, &finding->steps)
        add_row(table, step, "runs");
    if (finding->steps.len > 0)
        return;
    VEC_EACH(slowdown, &finding->slowdowns) {
        add_row(table, &slowdown->held, "held");
        if (slowdown->was_overtaken)
            add_row(table, &slowdown->overtaken_by, "runs meanwhile");
    }
}

static bool fits_with_pitch(struct table *table, size_t max_pitch, size_t columns)
{
    size_t start = MARGIN;
    VEC_EACH(column, &table->columns) {
        if (start + column->width > columns)
            return false;
        column->start = start;
        start += MIN(column->width + GAP, max_pitch);
    }
    return true;
}

/* A row has one cell, so a cell may run on under the next column when room is short. */
static bool lay_out_columns(struct table *table, size_t columns)
{
    VEC_EACH(row, &table->rows) {
        struct column *column = &table->columns.items[row->column];
        size_t cell = table->location_width + GAP + text_width(row->detail);
        column->width = MAX(column->width, MAX(cell, text_width(column->title)));
    }
    for (size_t pitch = columns; pitch >= MAX(MIN_PITCH, table->title_width + GAP); pitch--)
        if (fits_with_pitch(table, pitch, columns))
            return true;
    return false;
}

static void print_columns(struct terminal *out, const struct table *table)
{
    size_t used = 0;
    VEC_EACH(column, &table->columns) {
        terminal_cell(out, STYLE_PLAIN, "", column->start - used);
        terminal_put(out, STYLE_STRONG, "%s", column->title);
        used = column->start + text_width(column->title);
    }
    terminal_newline(out);
    VEC_EACH(row, &table->rows) {
        terminal_cell(out, STYLE_PLAIN, "", table->columns.items[row->column].start);
        terminal_cell(out, STYLE_PLAIN, row->location, table->location_width + GAP);
        terminal_line(out, STYLE_PLAIN, "%s", row->detail);
    }
}

static void print_list(struct terminal *out, const struct table *table)
{
    size_t name_width = 0;
    VEC_EACH(column, &table->columns)
        name_width = MAX(name_width, strlen(thread_name_of(column->thread).text));
    VEC_EACH(row, &table->rows) {
        struct thread_name name = thread_name_of(table->columns.items[row->column].thread);
        terminal_cell(out, STYLE_PLAIN, "", MARGIN);
        terminal_cell(out, STYLE_STRONG, name.text, name_width + GAP);
        terminal_cell(out, STYLE_PLAIN, row->location, table->location_width + GAP);
        terminal_paragraph(out, MARGIN + name_width + GAP + table->location_width + GAP,
                           row->detail);
    }
}

void steps_print(struct terminal *out, const struct finding *finding)
{
    AUTO(table_free) struct table table = { 0 };
    add_rows(&table, finding);
    if (table.rows.len == 0)
        return;
    terminal_newline(out);
    if (lay_out_columns(&table, out->columns))
        print_columns(out, &table);
    else
        print_list(out, &table);
}
