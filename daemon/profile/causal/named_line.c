#include "daemon/profile/causal/named_line.h"

void named_lines_add(named_lines *lines, const char *option, const char *text, size_t file_len,
                     uint32_t line)
{
    VEC_EACH(known, lines)
        if (strcmp(known->text, text) == 0)
            return;
    VEC_PUSH(lines, (struct named_line){ .option = option,
                                         .text = text,
                                         .file = must_format("%.*s", (int)file_len, text),
                                         .line = line });
}

void named_lines_free(named_lines *lines)
{
    VEC_EACH(named, lines) {
        free(named->file);
        VEC_FREE(&named->starts);
    }
    VEC_FREE(lines);
}

static void find_nearest(struct named_line *named, struct source_map *source)
{
    AUTO_VEC source_rows rows = { 0 };
    source_map_rows_of_line(source, named->file, 0, &rows);
    VEC_EACH(row, &rows)
        if (row->line && (!named->nearest || labs((long)row->line - named->line) <
                                                 labs((long)named->nearest - named->line)))
            named->nearest = row->line;
}

static const struct source_row *first_statement(const source_rows *rows)
{
    const struct source_row *first = rows->items;
    VEC_EACH(row, rows)
        if (row->is_statement && (!first->is_statement || row->column < first->column))
            first = row;
    return first;
}

bool named_line_search(struct named_line *named, struct atlas *atlas, const struct module *module,
                       struct error *err)
{
    struct source_map *source = atlas_source(atlas, site_make(module->index, 0));
    AUTO_VEC source_rows rows = { 0 };
    source_map_rows_of_line(source, named->file, named->line, &rows);
    if (!rows.len) {
        find_nearest(named, source);
        return true;
    }
    const struct source_row *first = first_statement(&rows);
    named->path = named->path ?: first->file;
    VEC_EACH(row, &rows) {
        if (strcmp(row->file, named->path) != 0)
            return fail(err, "%s %s could be in %s or %s; give more of the path", named->option,
                        named->text, named->path, row->file);
        site_id site = site_make(module->index, row->start);
        if (row->is_statement == first->is_statement && row->column == first->column &&
            row->discriminator == first->discriminator &&
            (!named->starts.len || named->starts.items[named->starts.len - 1] != site))
            VEC_PUSH(&named->starts, site);
    }
    return true;
}

bool named_line_check(const struct named_line *named, struct error *err)
{
    if (named->path)
        return true;
    if (named->nearest)
        return fail(err,
                    "%s %s: the compiler made no code for that line; the nearest with code is %u",
                    named->option, named->text, named->nearest);
    return fail(err,
                "%s %s: no line table of the program or its libraries has the file %s; "
                "check the name, and build with -g",
                named->option, named->text, named->file);
}
