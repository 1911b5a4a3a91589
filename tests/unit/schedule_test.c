#include "schedules/schedule.h"

#include "tests/unit/samples.h"

static void assembled_schedule_keeps_only_the_modules_that_it_uses(void **state)
{
    (void)state;
    AUTO(module_table_free) module_table modules = { 0 };
    module_table_intern(&modules, "aa", "unused");
    site_id spin = site_make(module_table_intern(&modules, "bb", "libc.so.6"), 0x20);
    site_id load = site_make(module_table_intern(&modules, "cc", "server"), 0x10);
    assert_int_equal(module_table_intern(&modules, "bb", "a copy"), 1);
    AUTO(setting_free) struct setting setting = { .seed = 9 };
    VEC_PUSH(&setting.yields, (struct yield_site){ spin, 1, 0 });
    AUTO(plan_free) struct plan plan = { 0 };
    VEC_PUSH(&plan.slowdowns, (struct slowdown){ .at = { THREAD_MAIN, load, 1 } });
    VEC_PUSH(&plan.checked, load);

    AUTO(schedule_free) struct schedule schedule = { 0 };
    schedule_assemble(&schedule, &modules, &setting, &plan);
    assert_int_equal(schedule.modules.len, 2);
    assert_string_equal(schedule.modules.items[0].name, "server");
    assert_int_equal(schedule.plan.slowdowns.items[0].at.site, site_make(0, 0x10));
    assert_int_equal(schedule.plan.slowdowns.items[0].other.site, 0);
    assert_int_equal(schedule.plan.checked.items[0], site_make(0, 0x10));
    assert_int_equal(schedule.setting.yields.items[0].site, site_make(1, 0x20));
    assert_int_equal(schedule.setting.seed, 9);
    assert_int_equal(schedule.labels.len, 2);
    assert_int_equal(plan.checked.items[0], load);
}

static void labels_are_found_in_whatever_order_they_were_added(void **state)
{
    (void)state;
    AUTO(schedule_free) struct schedule schedule = { 0 };
    for (uint32_t i = 0; i < 200; i++)
        schedule_label(&schedule, site_make(0, i * 37 % 100))->line = i * 37 % 100;
    assert_int_equal(schedule.labels.len, 100);
    for (uint32_t i = 0; i < 100; i++)
        assert_int_equal(schedule_find_label(&schedule, site_make(0, i))->line, i);
    assert_null(schedule_find_label(&schedule, site_make(0, 100)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(assembled_schedule_keeps_only_the_modules_that_it_uses),
        cmocka_unit_test(labels_are_found_in_whatever_order_they_were_added),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
