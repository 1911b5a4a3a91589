#include "daemon/live/live_replay.h"

#include "daemon/live/live_finding.h"

#define DEFAULT_TIMEOUT_NS 60000000000
#define SERVING_NS 60000000000

static bool is_same(const struct finding *finding, const struct failure *failure)
{
    /* The engines see one failure differently, so signatures compare only within one. */
    if (finding->pace == PACE_SERIAL)
        return live_finding_is_alike(finding->kind, failure->kind);
    return failure->kind == finding->kind && failure->signature == finding->signature;
}

static void say_what_happened(const struct subject *subject, const struct finding *finding,
                              const struct live_outcome *outcome, struct replay_result *result)
{
    const struct module_name *missing = replay_missing_module(subject, &finding->schedule);
    result->applies = result->reproduced || !missing;
    if (missing)
        error_set(&result->why_not, "%s is not the build that it was found in", missing->name);
    else if (outcome->failure.kind != FAILURE_NONE)
        error_set(&result->why_not, "it failed in another way: %s", outcome->failure.summary);
    else if (finding->schedule.plan.slowdowns.len && !outcome->holds_begun)
        error_set(&result->why_not, "no thread reached its slowdown");
    else
        error_set(&result->why_not, "the run passed");
}

bool live_replay_run(const struct finding *finding, const struct target *target, uint32_t times,
                     const atomic_bool *stop, struct replay_result *result, struct error *err)
{
    AUTO(subject_close) struct subject subject = { 0 };
    AUTO(live_engine_close) struct live_engine engine = { 0 };
    AUTO(live_outcome_free) struct live_outcome outcome = { 0 };
    struct live_order order = { .plan = &finding->schedule.plan,
                                .setting = &finding->schedule.setting,
                                .pace = finding->pace == PACE_SERIAL ? PACE_TURNS : finding->pace,
                                .timeout_ns = target->timeout_ns ?: DEFAULT_TIMEOUT_NS };
    if (!target->timeout_ns && finding->kind == FAILURE_HANG)
        order.timeout_ns = LIVE_SURE_TIMEOUT_NS;
    if (order.plan->slowdowns.len > RF_LIVE_MAX_SLOWDOWNS)
        return fail(err, "the live engine takes at most %d slowdowns", RF_LIVE_MAX_SLOWDOWNS);
    if (!subject_open(&subject, target, &finding->schedule.modules, err) ||
        !live_engine_open(&engine, &subject, stop, err))
        return false;
    *result = (struct replay_result){ .applies = true };
    while (result->tried < times && result->applies) {
        order.deadline_ns = order.pace == PACE_SERVED ? os_now_ns() + SERVING_NS : 0;
        if (!live_engine_try(&engine, &order, &outcome, err))
            return false;
        if (atomic_load(stop))
            break;
        result->tried++;
        if (is_same(finding, &outcome.failure))
            result->reproduced++;
        else
            say_what_happened(&subject, finding, &outcome, result);
    }
    return true;
}
