#include "daemon/report/result.h"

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
    json_auto_t *json = finding_to_json(finding);
    if (!finding_from_json(json, &entry.finding, err))
        return NULL;
    entry.finding.is_firsthand = finding->is_firsthand;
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

const char *standing_words(enum standing standing)
{
    return standings[standing].words;
}

bool standing_fails(enum standing standing)
{
    return standings[standing].fails;
}
