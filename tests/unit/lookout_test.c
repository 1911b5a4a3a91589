#include "daemon/live/lookout.h"

#include "daemon/profile/atlas.h"
#include "daemon/profile/runner.h"
#include "tests/unit/binary_fixture.h"

static bool perturb(void *context, struct notice *notice, struct error *err)
{
    (void)context, (void)err;
    if (notice->kind == NOTICE_EXEC)
        notice->process->code->is_perturbed = true;
    return true;
}

static bool is_favoured(const struct blocks *blocks, struct atlas *atlas, const char *function)
{
    VEC_EACH(index, &blocks->favoured) {
        const struct spot *spot = atlas_spot(atlas, blocks->sites.items[*index].site);
        if (strcmp(spot_outermost(spot)->function, function) == 0)
            return true;
    }
    return false;
}

/* No breakpoint is set here, so all that is learnt comes from samples. */
static void places_where_threads_run_or_sleep_are_favoured(void **state)
{
    (void)state;
    AUTO(blocks_free) struct blocks blocks = { 0 };
    AUTO(lookout_free) struct lookout lookout = { 0 };
    struct observer observer = lookout_begin(&lookout, &blocks);
    if (!observer.notify)
        skip();
    must_run("cc -O2 -g -pthread \"$FIXTURES/../../targets/profiled.c\" -o program");
    char *argv[] = { "./program", "waits" };
    struct target target = { .path = argv[0], .directory = ".", .argv = { argv, 2, 2 } };
    struct runner_order order = { .target = &target,
                                  .catalog = catalog_new(NULL),
                                  .observers = { { perturb, NULL }, observer },
                                  .tick_ns = 1000000,
                                  .is_quiet = true };
    struct runner_outcome outcome;
    struct error err;
    assert_true(runner_run(&order, &outcome, &err));
    lookout_end(&lookout, NULL);
    struct atlas *atlas = atlas_new(order.catalog);
    assert_true(is_favoured(&blocks, atlas, "doze"));
    assert_true(is_favoured(&blocks, atlas, "light"));
    assert_false(is_favoured(&blocks, atlas, "heavy"));
    AUTO(plan_free) struct plan plan = { 0 };
    blocks_propose(&blocks, PACE_FREE, 1000000000, &plan);
    assert_true(plan.slowdowns.len > 0);
    atlas_cleanup(&atlas);
    catalog_free(order.catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_where_threads_run_or_sleep_are_favoured),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
