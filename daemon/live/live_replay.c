#include "daemon/live/live_replay.h"

#include "daemon/campaign/refit.h"
#include "daemon/live/live_finding.h"

#define DEFAULT_TIMEOUT_NS 60000000000
#define SERVING_NS 60000000000
#define LOADING_NS 1000000000

struct stage {
    struct subject subject;
    struct live_engine engine;
    struct live_order order;
    struct live_outcome outcome;
    /* With the subject's site ids. */
    struct setting setting;
    struct plan plan;
    const struct finding *finding;
    live_looker *look;
    void *context;
};

static void stage_close(struct stage *stage)
{
    live_outcome_free(&stage->outcome);
    live_engine_close(&stage->engine);
    subject_close(&stage->subject);
    setting_free(&stage->setting);
    plan_free(&stage->plan);
}

static bool stage_open(struct stage *stage, const struct finding *finding,
                       const struct target *target, const atomic_bool *stop, struct error *err)
{
    setting_copy(&stage->setting, &finding->schedule.setting);
    plan_copy(&stage->plan, &finding->schedule.plan);
    stage->order = (struct live_order){
        .plan = &stage->plan,
        .setting = &stage->setting,
        .pace = finding->pace == PACE_SERIAL ? PACE_TURNS : finding->pace,
        .timeout_ns = target->timeout_ns
                          ?: finding->kind == FAILURE_HANG ? LIVE_SURE_TIMEOUT_NS
                                                           : DEFAULT_TIMEOUT_NS,
    };
    if (stage->plan.slowdowns.len > RF_LIVE_MAX_SLOWDOWNS)
        return fail(err, "the live engine takes at most %d slowdowns", RF_LIVE_MAX_SLOWDOWNS);
    return subject_open(&stage->subject, target, &finding->schedule.modules, err) &&
           live_engine_open(&stage->engine, &stage->subject, stop, err);
}

static bool is_same(const struct finding *finding, const struct failure *failure)
{
    /* The engines see one failure differently, so signatures compare only within one. */
    if (finding->pace == PACE_SERIAL)
        return live_finding_is_alike(finding->kind, failure->kind);
    return failure->kind == finding->kind && failure->signature == finding->signature;
}

static void say_what_happened(const struct stage *stage, struct replay_result *result)
{
    const struct live_outcome *outcome = &stage->outcome;
    if (outcome->failure.kind != FAILURE_NONE)
        error_set(&result->why_not, "it failed in another way: %s", outcome->failure.summary);
    else if (stage->plan.slowdowns.len && !outcome->holds_begun)
        error_set(&result->why_not, "no thread reached its slowdown");
    else
        error_set(&result->why_not, "the run passed");
}

/* A try on real threads may pass by chance, so it cannot choose among fits: the likeliest is it. */
static void move_plan(struct stage *stage, const struct finding *finding,
                      struct replay_result *result)
{
    AUTO(refit_free) struct refit refit = { 0 };
    result->was_refitted = true;
    result->applies = refit_find(&refit, &finding->schedule, &stage->subject, &result->why_not);
    refit_apply(&refit, 0, &stage->setting, &stage->plan);
}

/* A server's try is long, so a short life shows beforehand which modules it has. */
static bool look_at_server(struct stage *stage, const struct finding *finding,
                           struct replay_result *result, struct error *err)
{
    struct live_order order = stage->order;
    order.plan = &(struct plan){ 0 };
    order.deadline_ns = os_now_ns() + LOADING_NS;
    order.ends_if_idle = true;
    struct error ignored;
    if (!catalog_open(stage->subject.catalog, stage->subject.target->path, &ignored) ||
        refit_missing_module(&stage->subject, &finding->schedule)) {
        if (!live_engine_run(&stage->engine, &order, &stage->outcome, err))
            return false;
        if (refit_missing_module(&stage->subject, &finding->schedule))
            move_plan(stage, finding, result);
    }
    return true;
}

static bool is_repeated(const struct stage *stage)
{
    const struct failure *failure = &stage->outcome.failure;
    return is_same(stage->finding, failure) ||
           replay_is_moved_failure(stage->finding, &stage->subject, failure);
}

static void on_failure(void *context, const struct live_run *run)
{
    const struct stage *stage = context;
    if (is_repeated(stage))
        stage->look(stage->context, run);
}

bool live_replay_look(struct finding *finding, const struct target *target, uint32_t times,
                      const atomic_bool *stop, live_looker *look, void *context,
                      struct replay_result *result, struct error *err)
{
    AUTO(stage_close) struct stage stage = { .finding = finding, .look = look, .context = context };
    AUTO(finding_free) struct finding todays = { 0 };
    *result = (struct replay_result){ .applies = true };
    if (!stage_open(&stage, finding, target, stop, err) ||
        (finding->pace == PACE_SERVED && !look_at_server(&stage, finding, result, err)))
        return false;
    bool is_renewed = false;
    while (result->tried < times && result->applies && !(look && result->reproduced)) {
        bool renews = result->was_refitted && !is_renewed && finding->pace != PACE_SERIAL;
        struct live_order order = stage.order;
        order.deadline_ns = finding->pace == PACE_SERVED ? os_now_ns() + SERVING_NS : 0;
        order.explains = renews || look;
        order.on_failure = look ? on_failure : NULL;
        order.context = &stage;
        if (!live_engine_try(&stage.engine, &order, &stage.outcome, err))
            return false;
        if (atomic_load(stop))
            break;
        bool repeats = is_repeated(&stage);
        order.on_failure = NULL;
        if (!repeats && !result->was_refitted &&
            refit_missing_module(&stage.subject, &finding->schedule)) {
            move_plan(&stage, finding, result);
            continue;
        }
        result->tried++;
        result->reproduced += repeats;
        if (!repeats)
            say_what_happened(&stage, result);
        else if (renews && !live_finding_make(&stage.engine, &order, &(struct blocks){ 0 },
                                              &stage.outcome, &todays, &is_renewed, err))
            return false;
    }
    if (is_renewed)
        replay_adopt_finding(finding, &todays);
    else if (result->was_refitted)
        replay_adopt_schedule(finding, &stage.subject, &stage.setting, &stage.plan);
    return true;
}

bool live_replay_run(struct finding *finding, const struct target *target, uint32_t times,
                     const atomic_bool *stop, struct replay_result *result, struct error *err)
{
    return live_replay_look(finding, target, times, stop, NULL, NULL, result, err);
}
