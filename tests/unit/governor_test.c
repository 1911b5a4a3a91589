/* Runs the governor on made-up programs, whose native time is known. */
#include <math.h>

#include "daemon/profile/governor.h"
#include "schedules/base/mix.h"
#include "tests/unit/checks.h"

#define STEP_NS 2e5 /* of processor time, as between samples */
#define NATIVE_NS 1e9
#define FUNCTIONS 3
#define SEEDS 20

/* The stages come round in turn. */
struct stage {
    size_t function;
    double native_ns, marks_per_ns;
};

struct model {
    struct stage stages[4];
    double gains[FUNCTIONS];
    double warming_loss;
};

struct run {
    const struct model *model;
    struct governor governor;
    double native_ns, actual_ns, left_ns;
    size_t stage;
    uint64_t random;
};

static void run_phase(struct run *run, enum phase phase, double wanted_ns)
{
    struct ledger *ledger = &run->governor.ledger;
    double ns = 0;
    while (ns < wanted_ns && run->native_ns < NATIVE_NS) {
        const struct stage *stage = &run->model->stages[run->stage];
        struct ledger_entry *entry = &ledger->functions.items[stage->function];
        double level = run->governor.functions.items[stage->function].level;
        double slowdown = phase == PHASE_PADDED    ? 1 + level * run->model->gains[stage->function]
                          : phase == PHASE_WARMING ? run->model->warming_loss
                                                   : 1;
        double work_ns = fmin(STEP_NS / slowdown, run->left_ns);
        entry->levels[ledger->cycles] = (float)level;
        entry->ns.at[ledger->cycles][phase] += (float)(work_ns * slowdown);
        entry->marks.at[ledger->cycles][phase] += (float)(work_ns * stage->marks_per_ns);
        ns += work_ns * slowdown;
        run->native_ns += work_ns;
        run->left_ns -= work_ns;
        if (run->left_ns <= 0) {
            run->stage = (run->stage + 1) % COUNT_OF(run->model->stages);
            run->left_ns = run->model->stages[run->stage].native_ns *
                           (0.8 + (double)mix_below(&run->random, 400) / 1000);
        }
    }
    ledger->ns.at[ledger->cycles][phase] = (float)ns;
    run->actual_ns += ns;
}

/* Returns the miss, as a share of the factor. */
static double run_once(const struct model *model, double factor, uint64_t seed, bool *is_covered)
{
    struct run run = { model, governor_new(factor, 2), .random = seed };
    struct governor *governor = &run.governor;
    for (size_t i = 0; i < FUNCTIONS; i++) {
        governor_add(governor, factor);
        ledger_change_marker(&governor->ledger, &governor->ledger.functions.items[i], true);
    }
    while (run.native_ns < NATIVE_NS) {
        for (enum phase phase = 0; phase < PHASES; phase++)
            run_phase(&run, phase, governor_phase_ns(governor, phase, run.actual_ns, 1) + 1e6);
        governor_end_cycle(governor);
        if (governor_is_epoch_over(governor))
            governor_plan(governor, run.actual_ns);
    }
    const struct ledger *ledger = &governor->ledger;
    *is_covered = fabs(ledger->total.native_ns - run.native_ns) <=
                  2 * hypot(sqrt(ledger->total.variance), ledger->bias_ns);
    governor_free(governor);
    return run.actual_ns / run.native_ns / factor - 1;
}

static void check(const struct model *model, double usual_miss)
{
    static const double factors[] = { 1.5, 2, 4 };
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        double squares = 0;
        int covered = 0;
        for (uint64_t seed = 1; seed <= SEEDS; seed++) {
            bool is_covered;
            squares += pow(run_once(model, factors[i], seed, &is_covered), 2);
            covered += is_covered;
        }
        if (sqrt(squares / SEEDS) > usual_miss || covered < SEEDS * 9 / 10)
            fail_msg("factor %g: a miss of %.3f, and %d of %d margins cover theirs", factors[i],
                     sqrt(squares / SEEDS), covered, SEEDS);
    }
}

static void test_gains_far_from_the_first_guess(void **state)
{
    (void)state;
    check(&(struct model){ { { 0, 1e5, 0.01 }, { 1, 2e5, 0.001 }, { 2, 1e5, 0 }, { 0, 1e5, 0.01 } },
                           { 0.2, 3, 12 },
                           1 },
          0.03);
}

static void test_a_slow_recovery(void **state)
{
    (void)state;
    check(&(struct model){ { { 0, 1e5, 0.01 }, { 1, 2e5, 0.001 }, { 2, 1e5, 0 }, { 0, 1e5, 0.01 } },
                           { 1, 2, 3 },
                           1.06 },
          0.05);
}

static void test_a_stage_that_its_marker_does_not_see(void **state)
{
    (void)state;
    check(&(struct model){ { { 0, 6e6, 0 }, { 0, 4e7, 0.01 }, { 1, 1e7, 0.001 }, { 2, 5e6, 0.02 } },
                           { 1, 5, 0.7 },
                           1 },
          0.05);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_gains_far_from_the_first_guess),
        cmocka_unit_test(test_a_slow_recovery),
        cmocka_unit_test(test_a_stage_that_its_marker_does_not_see),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
