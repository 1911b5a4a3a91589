#include "daemon/report/result.h"

#include "daemon/report/progress.h"
#include "daemon/report/text.h"
#include "schedules/finding_json.h"

static const struct {
    const char *key, *words;
    bool fails;
} standings[] = {
    [STANDING_NEW] = { "new", "new", true },
    [STANDING_KNOWN] = { "known", "known", true },
    [STANDING_IGNORED] = { "ignored", "ignored", false },
    [STANDING_STILL_FAILS] = { "still_fails", "still fails", true },
    [STANDING_NOT_SEEN] = { "not_seen", "not seen", false },
    [STANDING_NO_LONGER_APPLIES] = { "no_longer_applies", "no longer applies", false },
};

struct result_entry *result_add(struct result *result, const struct finding *finding,
                                enum standing standing, const char *remark, struct error *err)
{
    struct result_entry entry = { .standing = standing };
    if (!finding_copy(&entry.finding, finding, err))
        return NULL;
    entry.remark = must_strdup(remark);
    return VEC_PUSH(&result->entries, entry);
}

size_t result_count_failures(const struct result *result)
{
    size_t count = 0;
    VEC_EACH(entry, &result->entries)
        count += standing_fails(entry->standing);
    return count;
}

static void print_counts(struct terminal *out, const struct result *result)
{
    size_t counts[COUNT_OF(standings)] = { 0 };
    VEC_EACH(entry, &result->entries)
        counts[entry->standing]++;
    terminal_put(out, STYLE_PLAIN, "%s finding%s", text_count(result->entries.len).text,
                 text_plural(result->entries.len));
    for (size_t i = 0, shown = 0; i < COUNT_OF(standings); i++)
        if (counts[i])
            terminal_put(out, STYLE_PLAIN, "%s %s: %s", shown++ ? "," : ";", standings[i].words,
                         text_count(counts[i]).text);
    terminal_newline(out);
}

char *result_summary(const struct result *result)
{
    struct transcript transcript;
    struct terminal *out = transcript_open(&transcript);
    if (result->progress)
        progress_print_summary(out, result->progress);
    else
        print_counts(out, result);
    char *text = transcript_close(&transcript);
    text[strlen(text) - 1] = '\0';
    return text;
}

char *result_replay_command(const struct result *result, const struct finding *finding)
{
    AUTO_FREE char *corpus = result->corpus ? text_shell_quote(result->corpus) : NULL;
    return must_format("racefuzz replay %s%s%s", finding->id, corpus ? " --corpus " : "",
                       corpus ?: "");
}

bool result_is_untested(const struct result *result)
{
    VEC_EACH(entry, &result->entries)
        if (entry->standing != STANDING_NO_LONGER_APPLIES || entry->runs > 0)
            return false;
    return !(result->progress && result->progress->concurrent);
}

char *result_entry_verdict(const struct result_entry *entry)
{
    if (!entry->remark || !*entry->remark)
        return must_strdup(standings[entry->standing].words);
    return must_format("%s%s", entry->standing == STANDING_IGNORED ? "ignored: " : "",
                       entry->remark);
}

json_t *result_entry_to_json(const struct result_entry *entry)
{
    json_t *json = finding_to_json(&entry->finding);
    json_put(json, "standing", json_text(standing_key(entry->standing)));
    json_put(json, "remark", json_text(entry->remark));
    if (entry->runs) {
        json_put(json, "runs", json_count(entry->runs));
        json_put(json, "seconds", json_real(entry->seconds));
    }
    return json;
}

void result_free(struct result *result)
{
    VEC_EACH(entry, &result->entries) {
        finding_free(&entry->finding);
        free(entry->remark);
    }
    VEC_FREE(&result->entries);
}

const char *standing_key(enum standing standing)
{
    return standings[standing].key;
}

bool standing_fails(enum standing standing)
{
    return standings[standing].fails;
}
