#include "schedules/search.h"

#include "tests/unit/made_trace.h"

#define LOCATIONS 12
#define FAR_APART 0x1000

/* Two threads that race on several locations, each in code of its own. */
static void make_survey(struct survey *survey)
{
    TRACE(trace, 2);
    for (uint32_t thread = 1; thread <= 2; thread++)
        for (uint64_t i = 0; i < LOCATIONS; i++) {
            uint32_t event = (thread == 1 ? add_read : add_write)(&trace, thread, X + 64 * i);
            event_at(&trace, event)->site = site_make(0, FAR_APART * (1 + i) + thread);
        }
    trace.duration_ns = 1000;
    survey_make(survey, &trace, 0);
}

static uint64_t key_of(const struct plan *plan)
{
    uint64_t key = 0;
    VEC_EACH(slowdown, &plan->slowdowns)
        key = mix_in(mix_in(mix_in(key, slowdown->at.site), slowdown->other.site), slowdown->until);
    return key | 1;
}

static struct search *begin_search(struct search_options options, const struct plan *suggested)
{
    AUTO(job_free) struct job job = { 0 };
    AUTO(survey_free) struct survey survey = { 0 };
    options.strategy = "directed";
    options.max_stall_ns = 1000000000;
    struct search *search = search_new(&options);
    assert_true(search_next(search, &job));
    if (suggested)
        search_suggest(search, suggested);
    make_survey(&survey);
    search_learn(search, &job, &(struct outcome){ .survey = &survey });
    return search;
}

/* Counts each plan in `plans`, and frees the search. Returns how many there were. */
static size_t drain(struct search *search, struct map *plans)
{
    AUTO(job_free) struct job job = { 0 };
    size_t count = 0;
    for (; search_next(search, &job); count++)
        ++*map_slot(plans, key_of(&job.plan));
    search_free(search);
    return count;
}

static void shards_divide_the_aims_among_them(void **state)
{
    (void)state;
    AUTO(map_free) struct map whole = { 0 };
    size_t count = drain(begin_search((struct search_options){ 0 }, NULL), &whole);
    assert_true(count >= LOCATIONS);
    for (uint32_t shards = 1; shards <= 4; shards++) {
        AUTO(map_free) struct map parts = { 0 };
        for (uint32_t shard = 1; shard <= shards; shard++) {
            struct search_options options = { .shard = shard, .shards = shards };
            size_t share = drain(begin_search(options, NULL), &parts);
            assert_in_range(share, 1, shards == 1 ? count : count - 1);
        }
        assert_int_equal(parts.len, whole.len);
        MAP_EACH(entry, &whole)
            assert_int_equal(map_get(&parts, entry->key), entry->value);
    }
}

static bool is_listed(void *plans, const struct plan *plan)
{
    return map_get(plans, key_of(plan));
}

static void a_resumed_search_skips_the_aims_already_tried(void **state)
{
    (void)state;
    AUTO(map_free) struct map tried = { 0 };
    AUTO(map_free) struct map rest = { 0 };
    size_t all = drain(begin_search((struct search_options){ 0 }, NULL), &rest);
    size_t half =
        drain(begin_search((struct search_options){ .shard = 1, .shards = 2 }, NULL), &tried);
    struct search *search = begin_search((struct search_options){ 0 }, NULL);
    search_skip_earlier(search, (struct memory_of_plans){ is_listed, &tried });
    assert_int_equal(drain(search, &rest), all - half);
}

static void aims_near_a_suggestion_come_first(void **state)
{
    (void)state;
    site_id near = site_make(0, (uint64_t)FAR_APART * LOCATIONS + 1);
    AUTO(plan_free) struct plan plan = { 0 };
    AUTO(job_free) struct job job = { 0 };
    VEC_PUSH(&plan.slowdowns, (struct slowdown){ .at = { THREAD_MAIN, near + 100, 1 } });
    for (int stays_near = 0; stays_near <= 1; stays_near++) {
        struct search *search =
            begin_search((struct search_options){ .stays_near = stays_near }, &plan);
        assert_true(search_next(search, &job)); /* the suggestion itself */
        assert_true(search_next(search, &job));
        assert_int_equal(job.plan.slowdowns.items[0].at.site == near, stays_near);
        search_free(search);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_divide_the_aims_among_them),
        cmocka_unit_test(a_resumed_search_skips_the_aims_already_tried),
        cmocka_unit_test(aims_near_a_suggestion_come_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
