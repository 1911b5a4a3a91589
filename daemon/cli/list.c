#include <time.h>

#include "corpus/corpus.h"
#include "daemon/cli/command.h"
#include "daemon/report/text.h"
#include "schedules/json_field.h"

#define MAX_PROGRAM_WIDTH 24

static struct short_text local_time(int64_t unix_s)
{
    struct short_text result = { "?" };
    struct tm fields;
    if (localtime_r(&(time_t){ unix_s }, &fields))
        strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M", &fields);
    return result;
}

static void print_entry(struct terminal *out, const struct corpus_entry *entry, size_t name_width)
{
    AUTO_FREE char *program = text_clip(basename(entry->program), name_width);
    terminal_put(out, STYLE_PLAIN, "%-8s  %-9s  %-16s  ", entry->id, failure_kind_name(entry->kind),
                 local_time(entry->last_found_s).text);
    terminal_cell(out, STYLE_PLAIN, program, name_width + 2);
    terminal_put(out, STYLE_PLAIN, "%s", entry->summary);
    if (entry->file && entry->line)
        terminal_put(out, STYLE_PLAIN, " (%s:%u)", basename(entry->file), entry->line);
    if (entry->ignored_for)
        terminal_put(out, STYLE_FAINT, "  [ignored%s%s]", *entry->ignored_for ? ": " : "",
                     entry->ignored_for);
    terminal_newline(out);
}

static void print_listing(struct terminal *out, const corpus_listing *listing)
{
    size_t name_width = strlen("PROGRAM");
    VEC_EACH(entry, listing)
        name_width = MAX(name_width, text_width(basename(entry->program)));
    name_width = MIN(name_width, MAX_PROGRAM_WIDTH);
    terminal_line(out, STYLE_STRONG, "%-8s  %-9s  %-16s  %-*s  %s", "ID", "KIND", "LAST FOUND",
                  (int)name_width, "PROGRAM", "SUMMARY");
    VEC_EACH(entry, listing)
        print_entry(out, entry, name_width);
}

static json_t *entry_to_json(const struct corpus_entry *entry)
{
    json_t *json =
        json_pack("{so ss}", "id", json_text(entry->id), "kind", failure_kind_name(entry->kind));
    json_object_set_new(json, "summary", json_text(entry->summary));
    json_object_set_new(json, "program", json_text(entry->program));
    json_object_set_new(json, "file", json_text(entry->file));
    json_object_set_new(json, "line", entry->line ? json_integer(entry->line) : json_null());
    json_object_set_new(json, "slowdown_count", json_integer(entry->slowdowns));
    json_object_set_new(json, "replays",
                        json_pack("{sI sI}", "tried", (json_int_t)entry->tried, "reproduced",
                                  (json_int_t)entry->reproduced));
    json_object_set_new(json, "times_found", json_integer((json_int_t)entry->times_found));
    json_object_set_new(json, "first_found", json_integer(entry->first_found_s));
    json_object_set_new(json, "last_found", json_integer(entry->last_found_s));
    json_object_set_new(json, "ignored", json_boolean(entry->ignored_for));
    json_object_set_new(
        json, "ignored_reason",
        json_text(entry->ignored_for && *entry->ignored_for ? entry->ignored_for : NULL));
    return json;
}

static bool carry_out(const struct invocation *call, enum exit_status *status, struct error *err)
{
    const char *path = call->options->corpus;
    AUTO(corpus_cleanup) struct corpus *corpus = corpus_open(path, CORPUS_READ, err);
    AUTO(corpus_listing_free) corpus_listing listing = { 0 };
    if (!corpus || !corpus_list_findings(corpus, &listing, err))
        return false;
    if (listing.len > 0)
        print_listing(call->report, &listing);
    else
        terminal_line(call->report, STYLE_PLAIN, "no findings in %s", path);

    json_t *findings = json_array();
    VEC_EACH(entry, &listing)
        json_array_append_new(findings, entry_to_json(entry));
    json_auto_t *json = json_pack("{so}", "findings", findings);
    *status = STATUS_CLEAN;
    return json_file_write(call->json, json, err);
}

const struct command list_command = {
    .syntax = { "list", FOR_LIST, OPERANDS_NONE },
    .run = carry_out,
    .usage = "[OPTIONS]",
    .summary = "list the stored findings",
    .description = "Lists the findings in the corpus, the latest last.",
};
