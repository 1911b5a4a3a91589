#include "schedules/minimise.h"

#include <inttypes.h>

#include "tests/unit/samples.h"

/* Slowdown i is known by its site, i + 1. Each has a thread of its own. */
static struct plan numbered_plan(size_t len)
{
    struct plan plan = { 0 };
    for (uint64_t i = 1; i <= len; i++)
        VEC_PUSH(&plan.slowdowns, (struct slowdown){ .at = { i, i, 1 }, .limit_ns = 10 });
    return plan;
}

/* A plan fails if it has every slowdown of one of the causes, or by a fixed whim. */
struct oracle {
    site_id causes[3][5];
    size_t cause_count, cause_len;
    bool whimsical;
    size_t trials, budget;
};

static bool has_site(const struct plan *plan, site_id site)
{
    VEC_EACH(slowdown, &plan->slowdowns)
        if (slowdown->at.site == site)
            return true;
    return false;
}

static bool fails(const struct oracle *oracle, const struct plan *plan)
{
    for (size_t cause = 0; cause < oracle->cause_count; cause++) {
        size_t present = 0;
        for (size_t i = 0; i < oracle->cause_len; i++)
            present += has_site(plan, oracle->causes[cause][i]);
        if (present == oracle->cause_len)
            return true;
    }
    uint64_t hash = 0;
    VEC_EACH(slowdown, &plan->slowdowns)
        hash = mix_in(hash, slowdown->at.site);
    return oracle->whimsical && hash % 5 == 1;
}

static enum trial ask_oracle(void *context, const struct plan *candidate)
{
    struct oracle *oracle = context;
    if (++oracle->trials > oracle->budget)
        return TRIAL_STOP;
    return fails(oracle, candidate) ? TRIAL_FAILS : TRIAL_PASSES;
}

static bool is_one_minimal(const struct oracle *oracle, const struct plan *plan)
{
    AUTO(plan_free) struct plan smaller = { 0 };
    for (size_t i = 0; i < plan->slowdowns.len; i++) {
        plan_copy(&smaller, plan);
        VEC_REMOVE(&smaller.slowdowns, i);
        if (fails(oracle, &smaller))
            return false;
    }
    return true;
}

static void result_still_fails_and_is_one_minimal(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t rng = seed;
        AUTO(plan_free) struct plan plan = numbered_plan(1 + mix_below(&rng, seed % 2 ? 8 : 200));
        struct oracle oracle = { .whimsical = seed % 3 == 0, .budget = SIZE_MAX };
        oracle.cause_count = 1 + mix_below(&rng, 3);
        oracle.cause_len = mix_below(&rng, 6);
        for (size_t cause = 0; cause < oracle.cause_count; cause++)
            for (size_t i = 0; i < oracle.cause_len; i++)
                oracle.causes[cause][i] = 1 + mix_below(&rng, plan.slowdowns.len);
        minimise(&plan, ask_oracle, &oracle);
        if (!fails(&oracle, &plan) || !is_one_minimal(&oracle, &plan))
            fail_msg("seed %" PRIu64, seed);
    }
}

static size_t trials_to_keep(size_t len, struct oracle oracle)
{
    AUTO(plan_free) struct plan plan = numbered_plan(len);
    oracle.cause_count = 1;
    oracle.budget = SIZE_MAX;
    minimise(&plan, ask_oracle, &oracle);
    assert_int_equal(plan.slowdowns.len, oracle.cause_len);
    return oracle.trials;
}

static void few_trials_are_used(void **state)
{
    (void)state;
    assert_int_equal(trials_to_keep(0, (struct oracle){ 0 }), 0);
    assert_int_equal(trials_to_keep(4096, (struct oracle){ 0 }), 1);
    assert_int_equal(trials_to_keep(1, (struct oracle){ { { 1 } }, .cause_len = 1 }), 1);
    assert_int_equal(trials_to_keep(2, (struct oracle){ { { 1, 2 } }, .cause_len = 2 }), 3);
    assert_in_range(trials_to_keep(4096, (struct oracle){ { { 1234 } }, .cause_len = 1 }), 1, 25);
    assert_in_range(trials_to_keep(4096, (struct oracle){ { { 7, 3000 } }, .cause_len = 2 }), 1,
                    50);
}

static void stopping_keeps_a_failing_plan_and_asks_no_more(void **state)
{
    (void)state;
    for (size_t budget = 0; budget < 12; budget++) {
        AUTO(plan_free) struct plan plan = numbered_plan(100);
        struct oracle oracle = {
            { { 10, 90 } }, .cause_count = 1, .cause_len = 2, .budget = budget
        };
        minimise(&plan, ask_oracle, &oracle);
        assert_true(fails(&oracle, &plan));
        assert_int_equal(oracle.trials, budget + 1);
    }
}

/* Fails if a hold starts at site 1 and one lasts until site 22 is passed. */
static enum trial needs_start_and_end(void *context, const struct plan *plan)
{
    (void)context;
    VEC_EACH(slowdown, &plan->slowdowns)
        if (slowdown->until == UNTIL_PASSES && slowdown->other.site == 22 && has_site(plan, 1))
            return TRIAL_FAILS;
    return TRIAL_PASSES;
}

static void two_holds_of_a_thread_become_one_in_either_order(void **state)
{
    (void)state;
    const struct slowdown holds[] = {
        { .at = { 3, 1, 1 }, .until = UNTIL_ARRIVES, .other = { 10, 21, 1 }, .limit_ns = 5 },
        { .at = { 3, 2, 1 }, .until = UNTIL_PASSES, .other = { 10, 22, 1 }, .limit_ns = 7 },
    };
    for (size_t first = 0; first < 2; first++) {
        AUTO(plan_free) struct plan plan = { 0 };
        VEC_PUSH(&plan.slowdowns, holds[first]);
        VEC_PUSH(&plan.slowdowns, holds[1 - first]);
        minimise(&plan, needs_start_and_end, NULL);
        assert_int_equal(plan.slowdowns.len, 1);
        assert_int_equal(plan.slowdowns.items[0].at.site, 1);
        assert_int_equal(plan.slowdowns.items[0].other.site, 22);
        assert_int_equal(plan.slowdowns.items[0].limit_ns, 12);
    }
}

/* Fails if site 5 is checked and site 1 is held: until idle, or with site 2 held too. */
static enum trial needs_a_long_hold_and_a_check(void *context, const struct plan *plan)
{
    (void)context;
    bool checked = false;
    VEC_EACH(site, &plan->checked)
        checked |= *site == 5;
    return checked && has_site(plan, 1) &&
                   (plan->slowdowns.items[0].until == UNTIL_IDLE || has_site(plan, 2))
               ? TRIAL_FAILS
               : TRIAL_PASSES;
}

static void simplifying_a_hold_lets_more_be_deleted(void **state)
{
    (void)state;
    AUTO(plan_free) struct plan plan = numbered_plan(2);
    struct slowdown *hold = &plan.slowdowns.items[0];
    hold->until = UNTIL_PASSES;
    hold->other = hold->buffered = (struct point){ 1, 9, 1 };
    for (site_id site = 1; site <= 9; site++)
        VEC_PUSH(&plan.checked, site);
    minimise(&plan, needs_a_long_hold_and_a_check, NULL);
    assert_int_equal(plan.slowdowns.len, 1);
    assert_int_equal(plan.slowdowns.items[0].other.site, 0);
    assert_int_equal(plan.slowdowns.items[0].buffered.site, 0);
    assert_int_equal(plan.checked.len, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(result_still_fails_and_is_one_minimal),
        cmocka_unit_test(few_trials_are_used),
        cmocka_unit_test(stopping_keeps_a_failing_plan_and_asks_no_more),
        cmocka_unit_test(two_holds_of_a_thread_become_one_in_either_order),
        cmocka_unit_test(simplifying_a_hold_lets_more_be_deleted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
