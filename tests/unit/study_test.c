/* The arithmetic of causal profiles: gains and their errors, experiments within a run, and plans.
 */
#include <math.h>

#include "daemon/profile/causal/planner.h"
#include "daemon/profile/causal/stint.h"
#include "schedules/base/mix.h"
#include "tests/unit/checks.h"

#define HALVED(line) ((struct trial_choice){ line, STUDY_HEADLINE_STEP })
#define BASELINE ((struct trial_choice){ 0 })

static void begin(struct study *study, enum point_kind kind)
{
    study_add_point(study, "point", kind);
    study->rounds = 1000;
    study->sampled_ns = 1000;
}

static size_t add_line(struct study *study, double share, bool has_company)
{
    size_t index = study_add_line(study, "a.c", (uint32_t)study->lines.len + 1, "f");
    struct study_line *line = &study->lines.items[index];
    line->time_ns = share * study->sampled_ns;
    line->samples = (uint64_t)line->time_ns;
    line->accompanied_ns = has_company ? line->time_ns : 0;
    return index;
}

static void add(struct study *study, struct trial_choice choice, double cost_ns, double visits)
{
    study_add_experiment(study, choice, &(struct yield){ cost_ns, visits, cost_ns });
}

static struct gain gain_of(const struct study *study, struct trial_choice choice)
{
    struct gain gain;
    assert_true(study_gain(study, choice, 0, &gain));
    return gain;
}

static void a_gain_compares_the_cost_of_a_visit(void **state)
{
    (void)state;
    AUTO(study_free) struct study study = { 0 };
    begin(&study, POINT_THROUGHPUT);
    size_t line = add_line(&study, 0.9, true);
    add(&study, BASELINE, 1000, 10);
    assert_false(study_gain(&study, HALVED(line), 0, &(struct gain){ 0 }));
    add(&study, HALVED(line), 1500, 20);
    assert_float_equal(gain_of(&study, HALVED(line)).value, 0.25, 1e-6);
    assert_true(isnan(gain_of(&study, HALVED(line)).error));
    add(&study, BASELINE, 3000, 30);
    assert_float_equal(gain_of(&study, HALVED(line)).error, 0, 1e-6);
}

static void a_cold_first_run_stops_counting(void **state)
{
    (void)state;
    AUTO(study_free) struct study study = { 0 };
    begin(&study, POINT_WHOLE_RUN);
    size_t line = add_line(&study, 0.9, true);
    add(&study, BASELINE, 300, 1);
    add(&study, HALVED(line), 100, 1);
    add(&study, BASELINE, 100, 1);
    assert_float_equal(gain_of(&study, HALVED(line)).value, 0.5, 1e-6);
    add(&study, BASELINE, 100, 1);
    assert_float_equal(gain_of(&study, HALVED(line)).value, 0, 1e-6);
}

static double noise(uint64_t *seed)
{
    double sum = 0;
    for (int i = 0; i < 12; i++)
        sum += (double)mix_below(seed, 1000000) / 1e6;
    return sum - 6;
}

static void the_interval_holds_the_truth_19_times_in_20(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int held = 0;
    for (int trial = 0; trial < 2000; trial++) {
        AUTO(study_free) struct study study = { 0 };
        begin(&study, POINT_THROUGHPUT);
        size_t line = add_line(&study, 0.9, true);
        for (int i = 0; i < 4; i++) {
            add(&study, BASELINE, 100 + 3 * noise(&seed), 1);
            add(&study, HALVED(line), 70 + 3 * noise(&seed), 1);
        }
        struct gain gain = gain_of(&study, HALVED(line));
        held += fabs(gain.value - 0.3) <= gain.error;
    }
    assert_in_range(held, 1860, 1940);
}

static void a_line_alone_needs_no_experiment_unless_for_a_latency(void **state)
{
    (void)state;
    AUTO(study_free) struct study study = { 0 };
    begin(&study, POINT_THROUGHPUT);
    size_t line = add_line(&study, 0.4, false);
    add(&study, BASELINE, 100, 1);
    assert_float_equal(gain_of(&study, HALVED(line)).value, 0.2, 1e-6);
    assert_float_equal(gain_of(&study, (struct trial_choice){ line, STUDY_STEPS }).value, 0.4,
                       1e-6);
    assert_false(planner_would_try(&study, line));
    study_add_point(&study, "request", POINT_LATENCY);
    assert_true(planner_would_try(&study, line));
}

static void the_plan_ends_with_a_curve_only_for_the_line_that_gains(void **state)
{
    (void)state;
    AUTO(study_free) struct study study = { 0 };
    begin(&study, POINT_THROUGHPUT);
    size_t cold = add_line(&study, 0.005, true), critical = add_line(&study, 0.6, true);
    size_t aside = add_line(&study, 0.8, true);
    struct trial_choice choice;
    while (planner_choose(&study, false, &choice) != NEED_NOTHING) {
        assert_in_range(study.experiments, 0, 40);
        if (study.experiments == 1)
            assert_int_equal(choice.line, aside);
        add(&study, choice, 100 - (choice.line == critical) * 60 * study_speedup(choice.step), 1);
    }
    for (unsigned step = 1; step <= STUDY_STEPS; step++) {
        assert_int_equal(study_tally(&study, (struct trial_choice){ cold, step }, 0).experiments,
                         0);
        assert_true(study_tally(&study, (struct trial_choice){ critical, step }, 0).experiments);
        assert_int_equal(study_tally(&study, (struct trial_choice){ aside, step }, 0).experiments >
                             0,
                         step == STUDY_HEADLINE_STEP);
    }
    assert_in_range(study.baselines, study.experiments / 4, study.experiments / 2);
    AUTO_VEC ranking ranks = { 0 };
    study_rank(&study, 0, &ranks);
    assert_int_equal(ranks.len, 2);
    assert_int_equal(ranks.items[0].line, critical);
}

/* A request begins at every tenth round and lasts three. Virtual time passes at half speed. */
static void a_stint_runs_from_visit_to_visit_and_finds_the_latency(void **state)
{
    (void)state;
    AUTO(study_free) struct study study = { 0 };
    study_add_point(&study, "done", POINT_THROUGHPUT);
    study_add_point(&study, "request", POINT_LATENCY);
    struct stint stint;
    struct reading now = { .points = 2 };
    stint_begin(&stint, &now, 15, 75);
    do {
        uint64_t round = ++now.real_ns, ended = (round + 7) / 10;
        now.virtual_ns = (double)round / 2;
        now.visits[0] = (struct visits){ ended, ended };
        now.visits[1] = (struct visits){ round / 10 + 1, ended };
    } while (!stint_advance(&stint, &study, &now));
    assert_int_equal(stint.first.real_ns, 23);
    assert_int_equal(now.real_ns, 103);
    assert_float_equal(stint.yields[0].cost_ns / stint.yields[0].visits, 5, 1e-6);
    assert_float_equal(stint.yields[1].cost_ns / stint.yields[1].visits, 1.5, 1e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gain_compares_the_cost_of_a_visit),
        cmocka_unit_test(a_cold_first_run_stops_counting),
        cmocka_unit_test(the_interval_holds_the_truth_19_times_in_20),
        cmocka_unit_test(a_line_alone_needs_no_experiment_unless_for_a_latency),
        cmocka_unit_test(the_plan_ends_with_a_curve_only_for_the_line_that_gains),
        cmocka_unit_test(a_stint_runs_from_visit_to_visit_and_finds_the_latency),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
