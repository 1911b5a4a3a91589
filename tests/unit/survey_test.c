#include "schedules/survey.h"
#include "tests/unit/made_trace.h"

#define LIMIT_NS 500

static struct survey survey_of(const struct trace *trace)
{
    struct survey survey;
    survey_make(&survey, trace, 1);
    return survey;
}

static uint32_t step_of(const struct survey *survey, struct trace *trace, uint32_t event)
{
    for (uint32_t i = 0; i < survey->steps.len; i++)
        if (survey->steps.items[i].event.site == event_at(trace, event)->site)
            return i;
    return SURVEY_NONE;
}

static struct slowdown reverse(struct trace *trace, uint32_t earlier, uint32_t later)
{
    AUTO(survey_free) struct survey survey = survey_of(trace);
    struct conflict steps = { step_of(&survey, trace, earlier), step_of(&survey, trace, later) };
    assert_true(steps.earlier != SURVEY_NONE && steps.later != SURVEY_NONE);
    return survey_reverse(&survey, steps, LIMIT_NS);
}

static void assert_at(struct point point, struct trace *trace, uint32_t event)
{
    struct point wanted = trace_point(trace, event_at(trace, event));
    assert_memory_equal(&point, &wanted, sizeof point);
}

static uint64_t behaviour_of(const struct trace *trace)
{
    AUTO(survey_free) struct survey survey = survey_of(trace);
    return survey.behaviour;
}

static void swap_events(struct trace *trace, uint32_t a, uint32_t b)
{
    struct event kept = *event_at(trace, a);
    *event_at(trace, a) = *event_at(trace, b);
    *event_at(trace, b) = kept;
}

static void only_conflicting_events_become_steps(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t read = add_read(&trace, 1, X), unshared = add_write(&trace, 1, Y);
    uint32_t write = add_write(&trace, 1, X);
    add_write(&trace, 2, X);
    AUTO(survey_free) struct survey survey = survey_of(&trace);
    assert_int_equal(survey.steps.len, 3);
    assert_int_equal(step_of(&survey, &trace, unshared), SURVEY_NONE);
    const struct step *first = &survey.steps.items[step_of(&survey, &trace, read)];
    assert_int_equal(first->next, step_of(&survey, &trace, write));
    assert_at(first->after, &trace, unshared);
}

static void unlocked_conflict_is_reversed_where_it_is(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t read = add_read(&trace, 1, X), write = add_write(&trace, 2, X);
    struct slowdown slowdown = reverse(&trace, read, write);
    assert_at(slowdown.at, &trace, read);
    assert_at(slowdown.other, &trace, write);
    assert_int_equal(slowdown.until, UNTIL_PASSES);
    assert_int_equal(slowdown.limit_ns, LIMIT_NS);
}

static void locked_conflict_is_reversed_outside_the_outermost_lock(void **state)
{
    (void)state;
    TRACE(trace, 2);
    add_empty_section(&trace, 2, LOCK_B);
    uint32_t outer = add_lock(&trace, 1, LOCK_B);
    add_lock(&trace, 1, LOCK_A);
    uint32_t read = add_read(&trace, 1, X);
    add_unlock(&trace, 1, LOCK_A);
    add_unlock(&trace, 1, LOCK_B);
    add_lock(&trace, 2, LOCK_A);
    uint32_t write = add_write(&trace, 2, X), release = add_unlock(&trace, 2, LOCK_A);
    struct slowdown slowdown = reverse(&trace, read, write);
    assert_at(slowdown.at, &trace, outer);
    assert_at(slowdown.other, &trace, release);
}

static void thread_is_held_idle_for_its_own_handler(void **state)
{
    (void)state;
    TRACE(trace, 0);
    uint32_t write = add_write(&trace, 0, X), read = add_read(&trace, 0, X);
    event_at(&trace, read)->flags |= EVENT_IN_HANDLER;
    assert_int_equal(reverse(&trace, write, read).until, UNTIL_IDLE);
}

static void store_stays_buffered_until_a_fence(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t store = add_write(&trace, 1, X), early = add_read(&trace, 1, Y);
    add_other(&trace, 1, EVENT_FENCE, 0, 0);
    uint32_t late = add_read(&trace, 1, Y);
    add_write(&trace, 2, Y);
    add_read(&trace, 2, X);
    AUTO(survey_free) struct survey survey = survey_of(&trace);
    assert_int_equal(survey.steps.items[step_of(&survey, &trace, early)].buffered,
                     step_of(&survey, &trace, store));
    assert_int_equal(survey.steps.items[step_of(&survey, &trace, late)].buffered, SURVEY_NONE);
}

static void behaviour_changes_only_with_what_reads_see(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t unshared = add_write(&trace, 2, Y), write = add_write(&trace, 1, X);
    uint32_t read = add_read(&trace, 2, X);
    uint64_t original = behaviour_of(&trace);
    swap_events(&trace, unshared, write);
    assert_int_equal(behaviour_of(&trace), original);
    swap_events(&trace, unshared, write);
    swap_events(&trace, write, read);
    assert_int_not_equal(behaviour_of(&trace), original);
}

static void exit_with_threads_alive_is_noted(void **state)
{
    (void)state;
    TRACE(trace, 1);
    uint32_t leaves = add_other(&trace, 0, EVENT_EXIT, 0, 1);
    AUTO(survey_free) struct survey survey = survey_of(&trace);
    assert_at(survey.early_exit, &trace, leaves);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_conflicting_events_become_steps),
        cmocka_unit_test(unlocked_conflict_is_reversed_where_it_is),
        cmocka_unit_test(locked_conflict_is_reversed_outside_the_outermost_lock),
        cmocka_unit_test(thread_is_held_idle_for_its_own_handler),
        cmocka_unit_test(store_stays_buffered_until_a_fence),
        cmocka_unit_test(behaviour_changes_only_with_what_reads_see),
        cmocka_unit_test(exit_with_threads_alive_is_noted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
