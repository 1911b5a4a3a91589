/* A schedule means the same in every kind of run: however the process got to the start, whichever
 * code it executes, and whatever earlier plans left patched. */
#include <assert.h>

#include "daemon/campaign/engine.h"
#include "daemon/campaign/readout.h"
#include "daemon/cli/program.h"
#include "schedules/survey.h"
#include "tests/unit/binary_fixture.h"

#define PLANS 24
#define SECOND_NS 1000000000ULL

static const struct plan no_slowdowns;

struct program {
    const char *source, *flags;
    char *scenario;
    const char *client;
};

struct rig {
    struct target target;
    struct subject subject;
    struct engine *engines[RESTART_EXEC + 1];
    struct setting setting;
    struct trace trace; /* of the run with no slowdowns */
    struct step_sites steps;
    atomic_bool cancel;
};

static void must(bool succeeded, const struct error *err)
{
    if (!succeeded)
        fail_msg("%s", err->text);
}

static struct engine *submit(struct rig *rig, enum restart restart, const struct order *orders,
                             size_t count)
{
    struct engine *engine = rig->engines[restart];
    struct batch batch = { .setting = &rig->setting,
                           .orders = orders,
                           .count = count,
                           .timeout_ns = 10 * SECOND_NS,
                           .steps = &rig->steps };
    struct error err;
    assert(engine);
    must(engine_run(engine, &batch, &err), &err);
    assert_int_equal(engine->end, BATCH_STOPPED);
    return engine;
}

/* As a search does, adds the yield sites without which the order would spin. True if there were
 * any. */
static bool learn_yields(struct rig *rig, struct order order)
{
    size_t before = rig->setting.yields.len;
    order.flags = ORDER_ANALYSE;
    for (struct engine *engine;
         engine_last_result(engine = submit(rig, RESTART_REWIND, &order, 1))->end ==
         RF_END_MUST_YIELD;)
        assert_true(readout_yields(engine, &rig->setting));
    return rig->setting.yields.len > before;
}

/* Returns how many of the orders were run. */
static size_t run_batch(struct rig *rig, enum restart restart, const struct order *orders,
                        size_t count)
{
    const struct engine *engine = submit(rig, restart, orders, count);
    assert_int_equal(engine_last_result(engine)->end, RF_END_EXIT);
    assert_int_equal(engine->ending.code, 0);
    return engine->finished;
}

static struct rf_result run_one(struct rig *rig, enum restart restart, struct order order)
{
    run_batch(rig, restart, &order, 1);
    return *engine_last_result(rig->engines[restart]);
}

static void analyse(struct rig *rig)
{
    AUTO(survey_free) struct survey survey = { 0 };
    AUTO(map_free) struct map listed = { 0 };
    run_one(rig, RESTART_REWIND, (struct order){ &no_slowdowns, ORDER_ANALYSE, NULL });
    readout_trace(rig->engines[RESTART_REWIND], &rig->trace);
    survey_make(&survey, &rig->trace, 1);
    VEC_EACH(step, &survey.steps)
        if (step_matters(step) && !(*map_slot(&listed, step->event.site))++)
            VEC_PUSH(&rig->steps.outer, step->event.site);
    assert_true(rig->steps.outer.len > 0);
}

static int open_rig(void **state)
{
    const struct program *program = *state;
    struct rig *rig = *state = must_alloc(1, sizeof *rig);
    struct error err;
    AUTO_FREE char *compile =
        must_format("gcc -O2 -pthread -D_GNU_SOURCE %s \"$FIXTURES/../../targets/%s\" -o program",
                    program->flags, program->source);
    must_run(compile);
    rig->target = (struct target){ .ok_exit = { true }, .cpus = 4, .max_stall_ns = SECOND_NS };
    rig->target.client = must_strdup(program->client);
    must(program_set_path(&rig->target, "./program", &err), &err);
    must(program_use_current_directory(&rig->target, &err), &err);
    program_set_arguments(&rig->target, (char *[]){ "./program", program->scenario, NULL });
    must(subject_open(&rig->subject, &rig->target, NULL, &err), &err);
    for (enum restart restart = 0; restart <= RESTART_EXEC; restart++) {
        rig->engines[restart] = engine_new(&rig->subject, restart, &rig->cancel, &err);
        must(rig->engines[restart] != NULL, &err);
    }
    rig->setting = (struct setting){ .seed = 1, .epoch_s = 1700000000, .tick_ns = 1000 };
    analyse(rig);
    return 0;
}

static int close_rig(void **state)
{
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(rig->engines); i++)
        engine_free(rig->engines[i]);
    subject_close(&rig->subject);
    target_free(&rig->target);
    setting_free(&rig->setting);
    trace_free(&rig->trace);
    VEC_FREE(&rig->steps.outer);
    free(rig);
    return 0;
}

static struct point random_point(const struct trace *trace, uint64_t *random)
{
    for (;;) {
        const struct event *event = &trace->events.items[mix_below(random, trace->events.len)];
        /* Most events are libc's, and would crowd out the program's own. */
        if (event->site && event_touches(event) &&
            (!(event->flags & EVENT_IN_RUNTIME) || (event->flags & EVENT_IN_CALL) ||
             mix_below(random, 8) == 0))
            return trace_point(trace, event);
    }
}

static void make_random_plan(struct plan *plan, const struct trace *trace, uint64_t random)
{
    for (uint64_t left = 1 + mix_below(&random, 5); left > 0; left--) {
        struct slowdown slowdown = { .at = random_point(trace, &random) };
        slowdown.until = mix_below(&random, UNTIL_STOPS + 1);
        slowdown.limit_ns = mix_below(&random, 3) ? SECOND_NS / 100 : 3000;
        if (slowdown.until != UNTIL_IDLE)
            slowdown.other = random_point(trace, &random);
        if (slowdown.until == UNTIL_STOPS)
            slowdown.other = (struct point){ slowdown.other.thread, 0, 1 + mix_below(&random, 2) };
        if (mix_below(&random, 8) == 0)
            slowdown.at.thread = THREAD_ANY;
        VEC_PUSH(&plan->slowdowns, slowdown);
    }
    if (mix_below(&random, 2))
        VEC_PUSH(&plan->checked, random_point(trace, &random).site);
}

static void assert_same_run(struct rf_result got, struct rf_result wanted, const char *how,
                            size_t seed)
{
    if (got.trace != wanted.trace || got.now_ns != wanted.now_ns)
        fail_msg("seed %zu, %s: trace %#lx after %lu ns, not %#lx after %lu ns", seed, how,
                 got.trace, got.now_ns, wanted.trace, wanted.now_ns);
}

static void check_plan(struct rig *rig, const struct plan *plan, struct rf_result wanted,
                       size_t seed)
{
    static const struct {
        const char *name;
        enum restart restart;
        uint32_t flags;
    } ways[] = {
        { "rewound", RESTART_REWIND, 0 },
        { "forked", RESTART_FORK, 0 },
        { "relocated", RESTART_REWIND, RF_PLAN_RELOCATED },
        { "analysed", RESTART_REWIND, ORDER_ANALYSE },
        { "analysed after a fork", RESTART_FORK, ORDER_ANALYSE },
    };
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        assert_same_run(run_one(rig, ways[i].restart, (struct order){ plan, ways[i].flags, NULL }),
                        wanted, ways[i].name, seed);
}

static void plans_give_one_trace_in_every_kind_of_run(void **state)
{
    struct rig *rig = *state;
    struct plan plans[PLANS] = { 0 };
    struct order orders[PLANS];
    struct rf_result fresh[PLANS];
    AUTO(map_free) struct map traces = { 0 };
    for (size_t seed = 0; seed < PLANS; seed++) {
        make_random_plan(&plans[seed], &rig->trace, seed);
        orders[seed] = (struct order){ .plan = &plans[seed] };
    }
    for (size_t seed = 0; seed < PLANS;) /* a new yield site changes what the earlier plans do */
        seed = learn_yields(rig, orders[seed]) ? 0 : seed + 1;
    for (size_t seed = 0; seed < PLANS; seed++) {
        fresh[seed] = run_one(rig, RESTART_EXEC, orders[seed]);
        check_plan(rig, &plans[seed], fresh[seed], seed);
        assert_false(rig->engines[RESTART_REWIND]->last_flags & (RF_SPOILED | RF_SPOILED_TEMPLATE));
        *map_slot(&traces, fresh[seed].trace | 1) = true;
    }
    for (size_t first = 0, count; first < PLANS; first += count) {
        count = run_batch(rig, RESTART_REWIND, orders + first, PLANS - first);
        for (size_t i = 0; i < count; i++)
            assert_same_run(rig->engines[RESTART_REWIND]->results[i], fresh[first + i],
                            "in a batch", first + i);
    }
    /* Agreeing would prove nothing if the plans had no effect, or an engine had fallen back. */
    assert_true(traces.len >= PLANS / 4);
    for (enum restart restart = 0; restart <= RESTART_EXEC; restart++)
        assert_int_equal(rig->engines[restart]->restart, restart);
    for (size_t seed = 0; seed < PLANS; seed++)
        plan_free(&plans[seed]);
}

static void walks_read_back_as_plans_with_the_same_trace(void **state)
{
    struct rig *rig = *state;
    static const enum walk_kind kinds[] = { WALK_STAY, WALK_RANDOM, WALK_POS, WALK_PCT };
    AUTO(map_free) struct map traces = { 0 };
    for (size_t seed = 0; seed < PLANS; seed++) {
        AUTO(plan_free) struct plan plan = { 0 };
        struct walk walk = { .kind = kinds[seed % COUNT_OF(kinds)],
                             .parameter = 3,
                             .length = 30,
                             .max_steps = seed % 5 ? WALK_MAX_STEPS : 6,
                             .seed = seed,
                             .limit_ns = SECOND_NS / 100 };
        learn_yields(rig, (struct order){ &no_slowdowns, 0, &walk });
        struct rf_result walked = run_one(rig, RESTART_REWIND, (struct order){ &plan, 0, &walk });
        readout_walk(rig->engines[RESTART_REWIND], &plan);
        assert_same_run(run_one(rig, RESTART_EXEC, (struct order){ .plan = &plan }), walked,
                        "a walk read back", seed);
        assert_same_run(
            run_one(rig, RESTART_REWIND, (struct order){ &no_slowdowns, ORDER_ANALYSE, &walk }),
            walked, "a walk analysed", seed);
        *map_slot(&traces, walked.trace | 1) = true;
    }
    assert_true(traces.len > 1);
}

#define ON_PROGRAM(test, source, flags, scenario, client)                           \
    {                                                                               \
#test ": " scenario " " flags, test, open_rig, close_rig, &(struct program) \
        {                                                                           \
            source, flags, scenario, client                                         \
        }                                                                           \
    }
#define WITH_CLIENT(...)                                                \
    ON_PROGRAM(plans_give_one_trace_in_every_kind_of_run, __VA_ARGS__), \
        ON_PROGRAM(walks_read_back_as_plans_with_the_same_trace, __VA_ARGS__)
#define BOTH(...) WITH_CLIENT(__VA_ARGS__, NULL)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOTH("correct/algorithms.c", "", "treiber_stack"),
        BOTH("correct/algorithms.c", "", "peterson_lock"),
        BOTH("correct/outcomes.c", "-fno-pie -no-pie", "lock_orders"),
        BOTH("fidelity/futexes.c", "", "condition_variable_with_timeouts"),
        BOTH("fidelity/futexes.c", "-static", "read_write_locks"),
        BOTH("fidelity/signals.c", "", "fault_handler_sees_original_addresses"),
        BOTH("fidelity/io.c", "", "event_descriptor"),
        BOTH("fidelity/memory.c", "", "mappings"),
        BOTH("fidelity/channels.c", "", "locks_in_anonymous_memory"),
        BOTH("fidelity/channels.c", "", "locks_in_a_mapped_file"),
        WITH_CLIENT("echo_service.c", "", "preforks", "exec ./program asks_twice"),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
