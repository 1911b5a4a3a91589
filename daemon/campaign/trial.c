#include "daemon/campaign/trial.h"

#include "daemon/campaign/readout.h"

bool trial_order(const struct bench *bench, struct order order, const struct step_sites *steps,
                 struct failure *failure, struct error *err)
{
    struct engine *engine = bench->engine;
    struct batch batch = {
        .setting = bench->setting,
        .orders = &order,
        .steps = steps,
        .count = 1,
        .timeout_ns =
            bench->timeout_ns * (order.flags & RF_PLAN_RECORD ? TRIAL_ANALYSIS_FACTOR : 1),
    };
    failure_free(failure);
    if (!engine_run(engine, &batch, err))
        return false;
    if (engine->end == BATCH_TIMED_OUT)
        diagnose_timeout(failure);
    if (engine->end != BATCH_STOPPED || engine_last_result(engine)->end == RF_END_MUST_YIELD)
        return true;
    if (engine_last_result(engine)->end == RF_END_UNSUPPORTED)
        return readout_refusal(engine, err);
    return diagnose(engine, bench->inspector, failure, err);
}

bool trial_run(const struct bench *bench, const struct plan *plan, uint32_t flags,
               struct failure *failure, struct error *err)
{
    return trial_order(bench, (struct order){ .plan = plan, .flags = flags }, NULL, failure, err);
}

void trial_keep_check(struct plan *plan, const struct failure *failure)
{
    VEC_EACH(site, &plan->checked)
        if (*site == failure->needs_check)
            return;
    if (failure->needs_check && plan->checked.len < SCHEDULE_MAX_SITES)
        VEC_PUSH(&plan->checked, failure->needs_check);
}
