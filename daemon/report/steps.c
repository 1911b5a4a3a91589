#include "daemon/report/steps.h"

#include "daemon/report/location.h"
#include "daemon/report/text.h"
#include "schedules/base/map.h"
#include "schedules/thread_name.h"

#define MARGIN 2
#define GAP 2
#define MAX_STUCK_STEPS 3
#define MAX_TITLE 28
#define MAX_LOCATION 300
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
    struct map column_of; /* 1 + its index, by thread */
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
    map_free(&table->column_of);
}

/* The last steps repeat where the failing thread, or each of those that are stuck, stands. */
static void mark_failure(step_list *steps, const struct finding *finding)
{
    bool is_stuck = finding->kind == FAILURE_DEADLOCK || finding->kind == FAILURE_HANG;
    size_t failing = MIN(finding->threads.len, is_stuck ? MAX_STUCK_STEPS : 1);
    for (size_t i = 0; i < failing; i++) {
        const struct place *thread = &finding->threads.items[i];
        AUTO_FREE char *end = location_of_place(thread);
        for (size_t back = 1; back <= MIN(failing, steps->len); back++) {
            struct step *step = &steps->items[steps->len - back];
            AUTO_FREE char *location = location_of_place(step->place);
            step->is_failure |= !step->is_hold && step->place->thread == thread->thread &&
                                strcmp(location, end) == 0;
        }
    }
}

step_list steps_of(const struct finding *finding)
{
    step_list steps = { 0 };
    VEC_EACH(place, &finding->steps) {
        const char *detail = place->detail ?: "runs";
        VEC_PUSH(&steps,
                 (struct step){ place, detail, .is_hold = strncmp(detail, "held", 4) == 0 });
    }
    mark_failure(&steps, finding);
    if (steps.len > 0)
        return steps;
    VEC_EACH(slowdown, &finding->slowdowns) {
        const struct place *held = &slowdown->held, *other = &slowdown->overtaken_by;
        VEC_PUSH(&steps, (struct step){ held, held->detail ?: "held", .is_hold = true });
        if (slowdown->was_overtaken)
            VEC_PUSH(&steps, (struct step){ other, .detail = other->detail ?: "runs meanwhile" });
    }
    return steps;
}

const char *steps_routine(const struct place *place)
{
    const char *routine = NULL;
    VEC_EACH(frame, &place->stack)
        if (!frame->runtime && frame->function && strcmp(frame->function, "_start") != 0)
            routine = frame->function;
    return routine;
}

static char *title_of(const struct place *place)
{
    const char *routine = steps_routine(place);
    struct thread_name name = thread_name_of(place->thread);
    AUTO_FREE char *title = must_format("%s %s", name.text, routine ? routine : "");
    return routine ? text_clip(title, MAX_TITLE) : must_strdup(name.text);
}

static void add_row(struct table *table, const struct step *step)
{
    const struct place *place = step->place;
    uint64_t *number = map_slot(&table->column_of, mix64(place->thread) | 1);
    if (!*number) {
        char *title = title_of(place);
        VEC_PUSH(&table->columns, (struct column){ .thread = place->thread, .title = title });
        table->title_width = MAX(table->title_width, text_width(title));
        *number = table->columns.len;
    }
    struct row row = { *number - 1, location_of_place(place), step->detail };
    VEC_PUSH(&table->rows, row);
    /* One long name must not widen every row. */
    table->location_width = MAX(table->location_width, MIN(text_width(row.location), MAX_LOCATION));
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
    AUTO_VEC step_list steps = steps_of(finding);
    VEC_EACH(step, &steps)
        add_row(&table, step);
    if (table.rows.len == 0)
        return;
    terminal_newline(out);
    if (lay_out_columns(&table, out->columns))
        print_columns(out, &table);
    else
        print_list(out, &table);
}
