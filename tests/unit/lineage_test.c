#include "schedules/lineage.h"
#include "tests/unit/made_trace.h"

/* Whether `event` must come before what thread `later` does at the end of the trace. */
static bool orders(struct trace *trace, bool follows_sync, uint32_t event, uint32_t later)
{
    AUTO(lineage_free) struct lineage lineage;
    lineage_init(&lineage, trace, follows_sync);
    for (uint32_t i = 0; i < trace->events.len; i++)
        lineage_advance(&lineage, event_at(trace, i), i);
    return lineage_orders(&lineage, event_at(trace, event)->thread, event, later);
}

static bool is_before(struct trace *trace, uint32_t event, uint32_t later)
{
    return orders(trace, false, event, later);
}

static void creation_orders_only_what_came_before_it(void **state)
{
    (void)state;
    TRACE(trace, 0);
    uint32_t before = add_write(&trace, 0, X);
    add_child(&trace, 0);
    uint32_t after = add_write(&trace, 0, X);
    add_child(&trace, 1);
    assert_true(is_before(&trace, before, 1));
    assert_true(is_before(&trace, before, 2));
    assert_false(is_before(&trace, after, 1));
    assert_false(is_before(&trace, after, 2));
}

static void joining_orders_the_joiner_and_its_later_children(void **state)
{
    (void)state;
    TRACE(trace, 2);
    uint32_t work = add_write(&trace, 1, X);
    add_end(&trace, 1);
    assert_false(is_before(&trace, work, 0));
    add_join(&trace, 0, 1);
    add_child(&trace, 0);
    assert_true(is_before(&trace, work, 0));
    assert_true(is_before(&trace, work, 3));
    assert_false(is_before(&trace, work, 2));
}

static void locks_order_threads_only_on_request(void **state)
{
    (void)state;
    TRACE(trace, 2);
    add_lock(&trace, 1, LOCK_A);
    uint32_t work = add_write(&trace, 1, X);
    add_unlock(&trace, 1, LOCK_A);
    add_lock(&trace, 2, LOCK_B);
    assert_false(orders(&trace, true, work, 2));
    add_lock(&trace, 2, LOCK_A);
    assert_true(orders(&trace, true, work, 2));
    assert_false(is_before(&trace, work, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(creation_orders_only_what_came_before_it),
        cmocka_unit_test(joining_orders_the_joiner_and_its_later_children),
        cmocka_unit_test(locks_order_threads_only_on_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
