#include "daemon/profile/write_up.h"

#include <ctype.h>

#include "daemon/report/location.h"
#include "daemon/report/text.h"

#define LONGEST_WHOLE_NAME 48

void write_up_free(struct write_up *write_up)
{
    hotspots_free(&write_up->hotspots);
    profile_free(&write_up->profile);
    atlas_cleanup(&write_up->atlas);
    string_list_free(&write_up->notes);
}

char *write_up_title(const struct write_up *write_up)
{
    const struct target *target = write_up->target;
    AUTO_FREE char *command = text_shell_command(target->argv.items[0], target);
    return must_format("profile of %s", command);
}

static struct short_text duration_of(uint64_t ns)
{
    struct short_text result = text_seconds((double)ns / 1e9);
    if (ns < 1000000000)
        snprintf(result.text, sizeof result.text, "%.*f ms", ns < 10000000, (double)ns / 1e6);
    return result;
}

char *write_up_summary(const struct write_up *write_up)
{
    const struct runner_outcome *run = &write_up->outcome;
    uint64_t samples = write_up->profile.total.samples;
    AUTO_FREE char *amount =
        write_up->is_counted
            ? must_format("%s instructions counted", text_count(write_up->hotspots.weight).text)
            : must_format("%s sample%s (%s, %s Hz)", text_count(samples).text, text_plural(samples),
                          write_up->sampling.sampler, text_count(write_up->sampling.rate_hz).text);
    AUTO_FREE char *method =
        write_up->plain_runs
            ? must_format("against %s plain run%s", text_count(write_up->plain_runs).text,
                          text_plural(write_up->plain_runs))
            : must_strdup("estimated");
    return must_format("%s in %s (user %s, system %s), %u thread%s; overhead %.1f%% (%s)", amount,
                       duration_of(run->wall_ns).text, duration_of(run->user_ns).text,
                       duration_of(run->system_ns).text, run->threads, text_plural(run->threads),
                       100 * write_up->overhead, method);
}

static bool opens_template(const char *name, const char *at)
{
    size_t before = (size_t)(at - name), word = strlen("operator");
    return *at == '<' && before && (isalnum((unsigned char)at[-1]) || at[-1] == '_') &&
           (before < word || strncmp(at - word, "operator", word) != 0);
}

char *write_up_short_name(const char *name)
{
    char *shortened = must_strdup(name), *to = shortened;
    unsigned depth = 0;
    if (strlen(name) <= LONGEST_WHOLE_NAME)
        return shortened;
    for (const char *at = name; *at; at++) {
        if (depth && *at == '>' && at[-1] != '-')
            depth--;
        if (!depth)
            *to++ = *at;
        depth += depth ? *at == '<' : opens_template(name, at);
    }
    *to = '\0';
    return shortened;
}

static void add_name(struct sheet *sheet, const char *name)
{
    AUTO_FREE char *shortened = write_up_short_name(name ?: "");
    sheet_add_cell(sheet, "%s", shortened);
}

static void add_share(struct sheet *sheet, uint64_t part, uint64_t whole)
{
    sheet_add_cell(sheet, "%.1f%%", whole ? 100 * (double)part / (double)whole : 0);
}

static void add_place(struct sheet *sheet, const struct frame *frame)
{
    AUTO_FREE char *place = frame->line ? location_of_frame(frame) : NULL;
    sheet_add_cell(sheet, "%s", place ?: frame->module ?: "");
}

static void begin_row(struct sheet *sheet, const struct hotspot *row)
{
    static const struct {
        const char *mark;
        enum style style;
    } heats[] = {
        [HEAT_COLD] = { "cold", STYLE_FAINT },
        [HEAT_WARM] = { "", STYLE_PLAIN },
        [HEAT_HOT] = { "hot", STYLE_BAD },
    };
    sheet_add_row(sheet, heats[row->heat].style);
    sheet_add_cell(sheet, "%s", heats[row->heat].mark);
}

/* Returns how many of the rows are shown. */
static size_t give_title(struct sheet *sheet, const char *title, size_t rows, size_t top)
{
    sheet->title = rows > top ? must_format("%s (%s of %s)", title, text_count(top).text,
                                            text_count(rows).text)
                              : must_strdup(title);
    return MIN(rows, top);
}

static void list_hotspots(const struct write_up *write_up, bool by_line, struct sheet *sheet)
{
    const struct hotspots *found = &write_up->hotspots;
    const hotspot_list *rows = by_line ? &found->lines : &found->functions;
    bool has_total = !by_line && !write_up->is_counted;
    size_t shown = give_title(sheet, by_line ? "Lines" : "Functions", rows->len, write_up->top);
    sheet_add_column(sheet, "", false);
    sheet_add_column(sheet, has_total ? "self" : "share", true);
    if (has_total)
        sheet_add_column(sheet, "total", true);
    sheet_add_column(sheet, write_up->is_counted ? "instructions" : "samples", true);
    if (write_up->is_counted)
        sheet_add_column(sheet, by_line ? "executions" : "calls", true);
    if (found->blocked_ns)
        sheet_add_column(sheet, "blocked", true);
    sheet_add_column(sheet, by_line ? "line" : "function", false);
    sheet_add_column(sheet, by_line ? "function" : "source", false);
    for (const struct hotspot *row = rows->items; shown-- > 0; row++) {
        begin_row(sheet, row);
        add_share(sheet, row->self, found->weight);
        if (has_total)
            add_share(sheet, row->total, found->weight);
        sheet_add_cell(sheet, "%s",
                       text_count(write_up->is_counted ? row->self : row->samples).text);
        if (write_up->is_counted)
            sheet_add_cell(sheet, "%s", text_count(row->count).text);
        if (found->blocked_ns)
            sheet_add_cell(sheet, "%s", row->blocked_ns ? duration_of(row->blocked_ns).text : "");
        if (by_line)
            add_place(sheet, row->frame);
        add_name(sheet, row->frame->function);
        if (!by_line)
            add_place(sheet, row->frame);
    }
}

static void list_waits(const struct write_up *write_up, struct sheet *sheet)
{
    const hotspot_list *rows = &write_up->hotspots.waits;
    size_t shown = give_title(sheet, "Blocked, summed over threads", rows->len, write_up->top);
    sheet_add_column(sheet, "time", true);
    sheet_add_column(sheet, "share", true);
    sheet_add_column(sheet, "line", false);
    sheet_add_column(sheet, "function", false);
    sheet_add_column(sheet, "waits in", false);
    for (const struct hotspot *row = rows->items; shown-- > 0; row++) {
        sheet_add_row(sheet, STYLE_PLAIN);
        sheet_add_cell(sheet, "%s", duration_of(row->blocked_ns).text);
        add_share(sheet, row->blocked_ns, write_up->hotspots.blocked_ns);
        add_place(sheet, row->frame);
        add_name(sheet, row->frame->function);
        add_name(sheet, row->callee);
    }
}

void write_up_sheet(const struct write_up *write_up, size_t index, struct sheet *sheet)
{
    if (index < WRITE_UP_SHEETS - 1)
        list_hotspots(write_up, index > 0, sheet);
    else
        list_waits(write_up, sheet);
}

void write_up_print(struct terminal *out, const struct write_up *write_up)
{
    AUTO_FREE char *title = write_up_title(write_up);
    AUTO_FREE char *summary = write_up_summary(write_up);
    terminal_line(out, STYLE_STRONG, "%s", title);
    terminal_line(out, STYLE_PLAIN, "%s", summary);
    for (size_t i = 0; i < WRITE_UP_SHEETS; i++) {
        AUTO(sheet_free) struct sheet sheet = { 0 };
        write_up_sheet(write_up, i, &sheet);
        sheet_print(out, &sheet);
    }
}
