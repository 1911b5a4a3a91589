#include "schedules/locks.h"
#include "tests/unit/made_trace.h"

static struct locks locks_of(const struct trace *trace)
{
    struct locks locks = { 0 };
    locks_find(&locks, trace);
    return locks;
}

static enum lock_role role_in(const struct trace *trace, uint32_t event)
{
    AUTO(locks_free) struct locks locks = locks_of(trace);
    return locks.notes.items[event].role;
}

static void section_runs_from_acquire_to_release(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t acquire = add_lock(&trace, 1, LOCK_A), inside = add_write(&trace, 1, X);
    uint32_t other = add_read(&trace, 2, X), release = add_unlock(&trace, 1, LOCK_A);
    uint32_t after = add_write(&trace, 1, X);
    add_empty_section(&trace, 2, LOCK_A);
    AUTO(locks_free) struct locks locks = locks_of(&trace);
    const struct lock_note *notes = locks.notes.items;
    assert_int_equal(notes[acquire].role, LOCK_ACQUIRE);
    assert_int_equal(notes[acquire].release, release);
    assert_int_equal(notes[release].role, LOCK_RELEASE);
    assert_int_equal(notes[inside].role, LOCK_UNRELATED);
    assert_int_equal(notes[inside].section, acquire);
    assert_int_not_equal(notes[inside].held, 0);
    assert_int_equal(notes[other].held | notes[after].held, 0);
    assert_int_equal(notes[after].section, LOCKS_NONE);
}

static void nested_locks_are_one_section_and_one_nesting(void **state)
{
    (void)state;
    TRACE(trace, 2);
    add_empty_section(&trace, 2, LOCK_A);
    add_empty_section(&trace, 2, LOCK_B);
    uint32_t outer = 0, inside = 0, release = 0;
    for (int round = 0; round < 2; round++) {
        outer = add_lock(&trace, 1, LOCK_A);
        add_lock(&trace, 1, LOCK_B);
        add_unlock(&trace, 1, LOCK_A); /* hand over hand */
        inside = add_write(&trace, 1, X);
        release = add_unlock(&trace, 1, LOCK_B);
    }
    AUTO(locks_free) struct locks locks = locks_of(&trace);
    assert_int_equal(locks.notes.items[inside].section, outer);
    assert_int_equal(locks.notes.items[outer].release, release);
    assert_int_equal(locks.nestings.len, 1);
    assert_int_equal(locks.nestings.items[0].outer, LOCK_A);
    assert_int_equal(locks.nestings.items[0].inner, LOCK_B);
}

static void contended_lock_stays_with_its_owner(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t acquire = add_lock(&trace, 1, LOCK_A), waits = add_atomic(&trace, 2, LOCK_A, 1, 2);
    add_atomic(&trace, 1, LOCK_A, 2, 0);
    assert_int_equal(role_in(&trace, acquire), LOCK_ACQUIRE);
    assert_int_equal(role_in(&trace, waits), LOCK_OTHER);
}

static void lock_of_one_thread_makes_no_section(void **state)
{
    (void)state;
    TRACE(trace, 1);
    add_lock(&trace, 1, LOCK_A);
    uint32_t inside = add_write(&trace, 1, X);
    add_unlock(&trace, 1, LOCK_A);
    AUTO(locks_free) struct locks locks = locks_of(&trace);
    assert_int_equal(locks.notes.items[inside].section, LOCKS_NONE);
}

static void counter_is_not_a_lock(void **state)
{
    (void)state;
    TRACE(trace, 1);
    uint32_t first = add_lock(&trace, 1, X);
    add_unlock(&trace, 1, X);
    for (uint32_t value = 0; value < 3; value++)
        add_atomic(&trace, 1, X, value, value + 1);
    assert_int_equal(role_in(&trace, first), LOCK_UNRELATED);
}

static void flag_that_another_thread_clears_is_not_a_lock(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t raised = add_lock(&trace, 1, X);
    add_unlock(&trace, 2, X);
    assert_int_equal(role_in(&trace, raised), LOCK_UNRELATED);
}

static void word_never_released_is_a_lock_only_in_a_runtime_library(void **state)
{
    (void)state;
    TRACE(trace, 1);
    uint32_t taken = add_lock(&trace, 1, LOCK_A);
    assert_int_equal(role_in(&trace, taken), LOCK_UNRELATED);
    event_at(&trace, taken)->flags |= EVENT_IN_RUNTIME;
    assert_int_equal(role_in(&trace, taken), LOCK_ACQUIRE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(section_runs_from_acquire_to_release),
        cmocka_unit_test(nested_locks_are_one_section_and_one_nesting),
        cmocka_unit_test(contended_lock_stays_with_its_owner),
        cmocka_unit_test(lock_of_one_thread_makes_no_section),
        cmocka_unit_test(counter_is_not_a_lock),
        cmocka_unit_test(flag_that_another_thread_clears_is_not_a_lock),
        cmocka_unit_test(word_never_released_is_a_lock_only_in_a_runtime_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
