#include "daemon/campaign/repeat_check.h"

#define FIRST_CHECK 32
#define MAX_INTERVAL 100000

void repeat_check_begin(struct repeat_check *check, const struct rf_result *result,
                        const struct setting *setting)
{
    check->has_trace = result != NULL;
    check->trace = result ? result->trace : 0;
    check->yields = setting->yields.len;
}

/* Takes a run from the budget. `result` is NULL if there is none left, or the run did not end. */
static bool repeat(struct hunt *hunt, const struct bench *bench, const struct rf_result **result,
                   struct error *err)
{
    pthread_mutex_lock(&hunt->lock);
    bool may_run = !atomic_load(&hunt->is_over) &&
                   (!hunt->options->runs || hunt->runs_begun < hunt->options->runs);
    hunt->runs_begun += may_run;
    hunt->progress.runs += may_run;
    pthread_cond_broadcast(&hunt->changed);
    pthread_mutex_unlock(&hunt->lock);
    const struct plan empty = { 0 };
    struct batch batch = { .setting = bench->setting,
                           .orders = &(struct order){ .plan = &empty },
                           .count = 1,
                           .timeout_ns = bench->timeout_ns };
    *result = NULL;
    if (may_run && !engine_run(bench->engine, &batch, err))
        return false;
    if (may_run && bench->engine->end == BATCH_STOPPED)
        *result = engine_last_result(bench->engine);
    return true;
}

bool repeat_check_run(struct repeat_check *check, struct hunt *hunt, const struct bench *bench,
                      struct error *err)
{
    enum restart restart = bench->engine->restart;
    if (check->is_pointless || restart == RESTART_EXEC ||
        check->runs < check->last_at + MIN(FIRST_CHECK + 8 * check->last_at, MAX_INTERVAL))
        return true;
    check->last_at = check->runs;
    const struct rf_result *result;
    if (!repeat(hunt, bench, &result, err))
        return false;
    bool is_comparable = check->has_trace && check->yields == bench->setting->yields.len;
    if (!result || (is_comparable && result->trace == check->trace))
        return true;

    uint64_t restarted = result->trace, before = check->trace;
    engine_discard_process(bench->engine);
    if (!repeat(hunt, bench, &result, err))
        return false;
    repeat_check_begin(check, result, bench->setting);
    if (!result || result->trace == restarted)
        return true;
    if (!is_comparable) /* look again soon, now that there is something to compare with */
        check->last_at = 0;
    else if (result->trace != before)
        check->is_pointless = true; /* it differs between fresh processes too */
    else
        hunt_distrust(hunt, restart + 1, "a restarted run did not repeat a fresh one");
    return true;
}
