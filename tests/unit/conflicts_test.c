#include "schedules/conflicts.h"
#include "tests/unit/made_trace.h"

static struct conflicts conflicts_of(const struct trace *trace)
{
    struct conflicts conflicts = { 0 };
    conflicts_find(&conflicts, trace, 1);
    return conflicts;
}

static size_t count_pairs(const struct trace *trace)
{
    AUTO(conflicts_free) struct conflicts conflicts = conflicts_of(trace);
    return conflicts.pairs.len;
}

static void assert_conflict(struct conflict conflict, uint32_t earlier, uint32_t later)
{
    assert_int_equal(conflict.earlier, earlier);
    assert_int_equal(conflict.later, later);
}

static void write_and_read_conflict_and_are_each_others_rivals(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t write = add_write(&trace, 1, X), apart = add_write(&trace, 2, Y);
    uint32_t read = add_read(&trace, 2, X);
    AUTO(conflicts_free) struct conflicts found = conflicts_of(&trace);
    assert_int_equal(found.pairs.len, 1);
    assert_conflict(found.pairs.items[0].instances[INSTANCE_FIRST], write, read);
    assert_int_equal(found.reads_from.len, 1);
    assert_conflict(found.reads_from.items[0], write, read);
    assert_int_equal(found.rivals.items[write], 1 << event_actor(event_at(&trace, read)));
    assert_int_equal(found.rivals.items[read], 1 << event_actor(event_at(&trace, write)));
    assert_int_equal(found.rivals.items[apart], 0);
}

static void reads_and_neighbouring_bytes_do_not_conflict(void **state)
{
    (void)state;
    TRACE(trace, 2);
    add_read(&trace, 1, X);
    add_read(&trace, 2, X);
    add_write(&trace, 1, Y);
    add_write(&trace, 2, Y + 4);
    assert_int_equal(count_pairs(&trace), 0);
    add_read(&trace, 2, Y - 3);
    assert_int_equal(count_pairs(&trace), 1);
}

static void creating_and_joining_rule_conflicts_out(void **state)
{
    (void)state;
    TRACE(trace, 0);
    add_write(&trace, 0, X);
    add_child(&trace, 0);
    add_write(&trace, 1, X);
    add_end(&trace, 1);
    add_join(&trace, 0, 1);
    add_write(&trace, 0, X);
    assert_int_equal(count_pairs(&trace), 0);
}

static void signal_handler_conflicts_with_its_own_thread(void **state)
{
    (void)state;
    TRACE(trace, 0);
    add_write(&trace, 0, X);
    uint32_t read = add_read(&trace, 0, X);
    assert_int_equal(count_pairs(&trace), 0);
    event_at(&trace, read)->flags |= EVENT_IN_HANDLER;
    assert_int_equal(count_pairs(&trace), 1);
}

static void free_writes_the_whole_object_and_allocation_starts_afresh(void **state)
{
    (void)state;
    TRACE(trace, 3);
    add_read(&trace, 1, X + 800);
    add_other(&trace, 2, EVENT_FREE, X, 1000);
    assert_int_equal(count_pairs(&trace), 1);
    add_other(&trace, 3, EVENT_ALLOCATE, X, 1000);
    add_write(&trace, 3, X + 800);
    assert_int_equal(count_pairs(&trace), 1);
}

static void twins_at_one_place_make_one_pair(void **state)
{
    (void)state;
    TRACE(trace, 3);
    uint32_t first = add_read(&trace, 1, X), twin = add_read(&trace, 2, X);
    event_at(&trace, twin)->site = event_at(&trace, first)->site;
    add_write(&trace, 3, X);
    AUTO(conflicts_free) struct conflicts found = conflicts_of(&trace);
    assert_int_equal(found.pairs.len, 1);
    assert_int_equal(found.pairs.items[0].count, 2);
    assert_true(found.pairs.items[0].has_twins);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(write_and_read_conflict_and_are_each_others_rivals),
        cmocka_unit_test(reads_and_neighbouring_bytes_do_not_conflict),
        cmocka_unit_test(creating_and_joining_rule_conflicts_out),
        cmocka_unit_test(signal_handler_conflicts_with_its_own_thread),
        cmocka_unit_test(free_writes_the_whole_object_and_allocation_starts_afresh),
        cmocka_unit_test(twins_at_one_place_make_one_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
