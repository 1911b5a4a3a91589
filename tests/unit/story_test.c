#include "schedules/story.h"
#include "tests/unit/made_trace.h"

static struct story story_of(const struct trace *trace, uint64_t freed_object)
{
    struct story story = { 0 };
    story_tell(&story, trace, freed_object);
    return story;
}

static uint32_t add_hold(struct trace *trace, uint32_t thread)
{
    return add_other(trace, thread, EVENT_HELD, 0, 0);
}

static void add_release(struct trace *trace, uint32_t thread)
{
    add_other(trace, thread, EVENT_RELEASED, 0, 0);
}

static void assert_moments(const struct story *story, const uint32_t *events, size_t count)
{
    assert_int_equal(story->moments.len, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(story->moments.items[i].event, events[i]);
}

static uint32_t overtaker_of(const struct story *story)
{
    assert_int_equal(story->holds.len, 1);
    uint32_t moment = story->holds.items[0].overtaker;
    return moment == STORY_NONE ? STORY_NONE : story->moments.items[moment].event;
}

static void check_then_use_is_told_in_four_moments(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t check = add_read(&trace, 1, X), held = add_hold(&trace, 1);
    add_write(&trace, 2, X);
    uint32_t last_write = add_write(&trace, 2, X);
    add_write(&trace, 2, Y);
    add_release(&trace, 1);
    uint32_t use = add_read(&trace, 1, X);
    event_at(&trace, use)->site = event_at(&trace, held)->site;
    AUTO(story_free) struct story story = story_of(&trace, 0);
    assert_moments(&story, (uint32_t[]){ check, held, last_write, use }, 4);
    assert_int_equal(overtaker_of(&story), last_write);
    assert_int_equal(story.moments.items[story.holds.items[0].held].postponed, use);
    assert_true(story.holds.items[0].ended);
}

static void data_matters_more_than_the_lock_around_it(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t held = add_hold(&trace, 1);
    add_lock(&trace, 2, LOCK_A);
    uint32_t write = add_write(&trace, 2, X);
    add_unlock(&trace, 2, LOCK_A);
    add_release(&trace, 1);
    uint32_t acquire = add_lock(&trace, 1, LOCK_A);
    event_at(&trace, acquire)->site = event_at(&trace, held)->site;
    add_read(&trace, 1, X);
    AUTO(story_free) struct story story = story_of(&trace, 0);
    assert_int_equal(overtaker_of(&story), write);
    assert_true(story.moments.items[story.holds.items[0].held].is_lock);
}

static void run_that_fails_during_the_hold_has_no_overtaker(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t half_done = add_write(&trace, 1, X), held = add_hold(&trace, 1);
    uint32_t seen = add_read(&trace, 2, X);
    AUTO(story_free) struct story story = story_of(&trace, 0);
    assert_moments(&story, (uint32_t[]){ half_done, held, seen }, 3);
    assert_int_equal(overtaker_of(&story), STORY_NONE);
    assert_false(story.holds.items[0].ended);
}

static void own_signal_handler_can_overtake(void **state)
{
    (void)state;
    TRACE(trace, 0);
    add_hold(&trace, 0);
    add_release(&trace, 0);
    uint32_t in_handler = add_read(&trace, 0, X);
    event_at(&trace, in_handler)->flags |= EVENT_IN_HANDLER;
    add_write(&trace, 0, X);
    AUTO(story_free) struct story story = story_of(&trace, 0);
    assert_int_equal(overtaker_of(&story), in_handler);
}

static void freeing_of_the_misused_object_is_told(void **state)
{
    (void)state;
    TRACE(trace, 1);
    uint32_t freeing = add_other(&trace, 1, EVENT_FREE, X, 16);
    add_other(&trace, 1, EVENT_FREE, Y, 16);
    AUTO(story_free) struct story story = story_of(&trace, X);
    assert_moments(&story, &freeing, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(check_then_use_is_told_in_four_moments),
        cmocka_unit_test(data_matters_more_than_the_lock_around_it),
        cmocka_unit_test(run_that_fails_during_the_hold_has_no_overtaker),
        cmocka_unit_test(own_signal_handler_can_overtake),
        cmocka_unit_test(freeing_of_the_misused_object_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
