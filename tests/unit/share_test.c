#include "daemon/queue/share.h"

#include "tests/unit/checks.h"

#define MOST_JOBS 4

struct simulation {
    job_list jobs;
    bool is_fruitful[MOST_JOBS];
    double seconds[MOST_JOBS];
};

static void add_job(struct simulation *simulation, bool is_fruitful)
{
    simulation->is_fruitful[simulation->jobs.len] = is_fruitful;
    uint32_t number = (uint32_t)simulation->jobs.len + 1;
    VEC_PUSH(&simulation->jobs, (struct queued_job){ .number = number });
}

/* On one core. Returns whose turn it was. */
static size_t take_turn(struct simulation *simulation)
{
    double clock = share_clock(&simulation->jobs);
    struct queued_job *jobs = simulation->jobs.items;
    size_t next = 0;
    for (size_t i = 1; i < simulation->jobs.len; i++)
        if (share_is_behind(&jobs[i].progress, &jobs[next].progress, clock))
            next = i;
    double seconds = (double)share_turn_ns(&jobs[next].progress, 1);
    share_begin_turn(&jobs[next].progress, clock);
    share_charge(&jobs[next].progress, seconds);
    share_end_turn(&jobs[next].progress, simulation->is_fruitful[next]);
    simulation->seconds[next] += seconds;
    return next;
}

static void time_follows_yield_down_to_a_floor(void **state)
{
    (void)state;
    struct simulation simulation = { 0 };
    add_job(&simulation, false);
    add_job(&simulation, true);
    for (int i = 0; i < 5000; i++)
        take_turn(&simulation);
    assert_float_equal(simulation.seconds[0] / simulation.seconds[1], SHARE_LEAST_WEIGHT, 0.005);

    simulation.is_fruitful[0] = true;
    simulation.seconds[0] = simulation.seconds[1] = 0;
    for (int i = 0; i < 5000; i++)
        take_turn(&simulation);
    assert_float_equal(simulation.seconds[0] / simulation.seconds[1], 1, 0.06);
    VEC_FREE(&simulation.jobs);
}

static void newcomer_goes_next_but_has_nothing_saved_up(void **state)
{
    (void)state;
    struct simulation simulation = { 0 };
    add_job(&simulation, true);
    add_job(&simulation, true);
    for (int i = 0; i < 5000; i++)
        take_turn(&simulation);
    add_job(&simulation, true);
    assert_int_equal(take_turn(&simulation), 2);
    simulation.seconds[0] = 0;
    for (int i = 0; i < 1000; i++)
        take_turn(&simulation);
    assert_float_equal(simulation.seconds[2] / simulation.seconds[0], 1, 0.1);
    VEC_FREE(&simulation.jobs);
}

static void turns_are_mostly_short_and_grow_for_a_slow_program(void **state)
{
    (void)state;
    static const uint64_t first[] = { 1, 1, 2, 1, 1, 2, 4, 1, 1, 2, 1, 1, 2, 4, 8, 1 };
    for (uint64_t turns = 0; turns < COUNT_OF(first); turns++)
        assert_int_equal(share_turn_ns(&(struct job_progress){ .turns = turns }, 10),
                         10 * first[turns]);
    assert_int_equal(share_turn_ns(&(struct job_progress){ .turns = 62 }, 10), 320);
    assert_int_equal(share_turn_ns(&(struct job_progress){ .turns = 63 }, 10), 10);
    assert_int_equal(share_turn_ns(&(struct job_progress){ .stalls = 3 }, 10), 80);
    assert_true(share_turn_ns(&(struct job_progress){ .stalls = 99 }, UINT64_MAX) < UINT64_MAX / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_follows_yield_down_to_a_floor),
        cmocka_unit_test(newcomer_goes_next_but_has_nothing_saved_up),
        cmocka_unit_test(turns_are_mostly_short_and_grow_for_a_slow_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
