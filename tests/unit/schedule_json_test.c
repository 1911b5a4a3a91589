#include "schedules/schedule_json.h"

#include <inttypes.h>

#include "tests/unit/samples.h"

/* Documents in format 1 are out there: this one must always read the same. */
static const char example[] =
    "{\"format\":1,\"seed\":\"0xffffffffffffffff\",\"epoch_s\":86400,"
    "\"tick_ns\":1000,\"time_limit_ns\":0,"
    "\"cpu_features\":\"0x5e\",\"modules\":[{\"name\":\"kv\",\"identity\":\"9f2c\"}],"
    "\"slowdowns\":[{\"at\":{\"thread\":\"T1\",\"arrival\":2,\"module\":\"kv\",\"offset\":"
    "\"0x11a9\","
    "\"function\":\"kv_get\",\"file\":\"kv.c\",\"line\":24},\"until\":\"stops\","
    "\"other\":{\"thread\":\"T2.1\",\"arrival\":3},\"limit_ns\":500}],"
    "\"yields\":[{\"module\":\"kv\",\"offset\":\"0x20\",\"period\":8,\"tick_ns\":0}]}";

static void format_1_reads_and_writes_as_documented(void **state)
{
    (void)state;
    struct error err;
    AUTO(schedule_free) struct schedule schedule = { 0 };
    assert_ok(schedule_from_text(example, strlen(example), &schedule, &err), err);
    assert_int_equal(schedule.setting.seed, UINT64_MAX);
    const struct slowdown *slowdown = schedule.plan.slowdowns.items;
    assert_int_equal(slowdown->at.thread, thread_id_child(THREAD_MAIN, 1));
    assert_int_equal(slowdown->at.site, site_make(0, 0x11a9));
    assert_int_equal(slowdown->until, UNTIL_STOPS);
    assert_int_equal(schedule_find_label(&schedule, slowdown->at.site)->line, 24);
    json_auto_t *json = schedule_to_json(&schedule);
    AUTO_FREE char *text = json_to_text(json);
    assert_string_equal(text, example);
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_slowdown(const struct slowdown *a, const struct slowdown *b)
{
    return memcmp(&a->at, &b->at, sizeof a->at) == 0 && a->until == b->until &&
           memcmp(&a->other, &b->other, sizeof a->other) == 0 && a->limit_ns == b->limit_ns &&
           memcmp(&a->buffered, &b->buffered, sizeof a->buffered) == 0;
}

/* `same` compares the items `x` and `y`. */
#define SAME_LISTS(list, same)                              \
    ({                                                      \
        bool equal = a->list.len == b->list.len;            \
        for (size_t i = 0; equal && i < a->list.len; i++) { \
            __auto_type x = &a->list.items[i];              \
            __auto_type y = &b->list.items[i];              \
            equal = (same);                                 \
        }                                                   \
        equal;                                              \
    })

static bool same_schedule(const struct schedule *a, const struct schedule *b)
{
    return memcmp(&a->setting, &b->setting, offsetof(struct setting, yields)) == 0 &&
           SAME_LISTS(modules,
                      same_text(x->name, y->name) && same_text(x->identity, y->identity)) &&
           SAME_LISTS(plan.slowdowns, same_slowdown(x, y)) && SAME_LISTS(plan.checked, *x == *y) &&
           SAME_LISTS(setting.yields, memcmp(x, y, sizeof *x) == 0) &&
           SAME_LISTS(labels, x->site == y->site && x->line == y->line &&
                                  same_text(x->file, y->file) &&
                                  same_text(x->function, y->function));
}

static void assert_round_trips(const struct schedule *schedule, uint64_t seed)
{
    json_auto_t *json = schedule_to_json(schedule);
    AUTO_FREE char *text = json_to_text(json);
    struct error err = { "differs" };
    AUTO(schedule_free) struct schedule back = { 0 };
    if (!schedule_from_text(text, strlen(text), &back, &err) || !same_schedule(schedule, &back))
        fail_msg("seed %" PRIu64 ": %s: %s", seed, err.text, text);
}

static void random_schedules_round_trip(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        AUTO(schedule_free) struct schedule schedule = sample_schedule(seed);
        assert_round_trips(&schedule, seed);
    }
}

static void spoiled_documents_are_refused_or_make_sense(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4000; seed++) {
        uint64_t rng = ~seed;
        AUTO(schedule_free) struct schedule original = sample_schedule(seed);
        json_auto_t *json = schedule_to_json(&original);
        AUTO_FREE char *text = sample_spoiled_text(&rng, json);
        struct error err = { "" };
        AUTO(schedule_free) struct schedule schedule = { 0 };
        if (schedule_from_text(text, strlen(text), &schedule, &err))
            assert_round_trips(&schedule, seed);
        else
            assert_error_says(&err, "");
    }
}

static void errors_say_what_is_wrong_and_where(void **state)
{
    (void)state;
    static const struct {
        const char *from, *to, *error;
    } cases[] = {
        { "\"format\":1", "\"format\":2,\"new\":0", "format 2 is from a newer racefuzz" },
        { "\"format\":1,", "", "\"format\" is missing" },
        { "\"format\":1", "\"format\":1,\"format\":1", "duplicate" },
        { "\"limit_ns\"", "\"limit\\n\"", "slowdowns[0]: unknown key \"limit?\"" },
        { "\"T1\"", "\"T01\"", "slowdowns[0]: at: \"T01\" is not a thread name" },
        { "\"arrival\":2", "\"arrival\":0", "\"arrival\" must be at least 1" },
        { "\"arrival\":2", "\"arrival\":-2", "\"arrival\" must be a whole number" },
        { "\"period\":8", "\"period\":0", "yields[0]: \"period\" must be at least 1" },
        { "0x11a9", "0x10000000000", "does not fit in 40 bits" },
        { "\"module\":\"kv\"", "\"module\":1", "there is no module 1" },
        { "\"module\":\"kv\"", "\"module\":\"vk\"", "must list \"vk\" exactly once" },
        { "9f2c", "../x", "\"identity\" must be lower-case hex" },
        { "9f2c\"}", "9f2c\"},{\"name\":\"b\",\"identity\":\"9f2c\"}", "the same identity" },
        { "stops", "idle", "has no \"other\"" },
        { "stops", "passes", "other: \"module\" is missing" },
        { "stops", "ever", "\"until\" must be" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *at = strstr(example, cases[i].from);
        AUTO_FREE char *text = must_format("%.*s%s%s", (int)(at - example), example, cases[i].to,
                                           at + strlen(cases[i].from));
        struct error err;
        struct schedule schedule;
        assert_false(schedule_from_text(text, strlen(text), &schedule, &err));
        assert_error_says(&err, cases[i].error);
        assert_null(schedule.modules.items);
    }
}

static void slowdowns_are_accepted_up_to_the_limit(void **state)
{
    (void)state;
    struct error err;
    json_auto_t *json = json_from_text(example, strlen(example), &err);
    json_t *list = json_object_get(json, "slowdowns");
    while (json_array_size(list) < SCHEDULE_MAX_SLOWDOWNS)
        json_array_append(list, json_array_get(list, 0));
    struct schedule schedule;
    assert_ok(schedule_from_json(json, &schedule, &err), err);
    schedule_free(&schedule);
    json_array_append(list, json_array_get(list, 0));
    assert_false(schedule_from_json(json, &schedule, &err));
    assert_error_says(&err, "the limit is 4096");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(format_1_reads_and_writes_as_documented),
        cmocka_unit_test(random_schedules_round_trip),
        cmocka_unit_test(spoiled_documents_are_refused_or_make_sense),
        cmocka_unit_test(errors_say_what_is_wrong_and_where),
        cmocka_unit_test(slowdowns_are_accepted_up_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
