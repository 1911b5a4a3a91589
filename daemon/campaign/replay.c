#include "daemon/campaign/replay.h"

#include "daemon/campaign/trial.h"

#define DEFAULT_TIMEOUT_NS 60000000000

const struct module_name *replay_missing_module(const struct subject *subject,
                                                const struct schedule *schedule)
{
    for (uint32_t i = 0; i < schedule->modules.len; i++)
        if (!catalog_find(subject->catalog, i))
            return &schedule->modules.items[i];
    return NULL;
}

static void say_what_happened(const struct engine *engine, const struct finding *finding,
                              const struct failure *failure, struct replay_result *result)
{
    const struct schedule *schedule = &finding->schedule;
    const struct module_name *missing = replay_missing_module(engine->subject, schedule);
    bool held_nothing = engine->finished && schedule->plan.slowdowns.len &&
                        !engine_last_result(engine)->holds_begun;
    result->applies = result->reproduced || !(missing || held_nothing);
    if (missing)
        error_set(&result->why_not, "%s is not the build that it was found in", missing->name);
    else if (held_nothing && schedule->setting.cpu_features != subject_cpu_features())
        error_set(&result->why_not,
                  "no thread reached its slowdown; this processor makes libc take other paths");
    else if (held_nothing)
        error_set(&result->why_not, "no thread reached its slowdown");
    else if (failure->kind != FAILURE_NONE)
        error_set(&result->why_not, "it failed in another way: %s", failure->summary);
    else
        error_set(&result->why_not, "the run passed");
}

bool replay_run(const struct finding *finding, const struct target *target, uint32_t times,
                const atomic_bool *stop, struct replay_result *result, struct error *err)
{
    AUTO(subject_close) struct subject subject = { 0 };
    if (!subject_open(&subject, target, &finding->schedule.modules, err))
        return false;
    AUTO(inspector_free) struct inspector inspector = { 0 };
    AUTO(engine_cleanup) struct engine *engine = engine_new(&subject, RESTART_EXEC, stop, err);
    AUTO(failure_free) struct failure failure = { 0 };
    struct bench bench = { engine, &inspector, &finding->schedule.setting,
                           target->timeout_ns ?: DEFAULT_TIMEOUT_NS };
    *result = (struct replay_result){ .applies = true };
    while (engine && result->tried < times && result->applies) {
        if (!trial_run(&bench, &finding->schedule.plan, 0, &failure, err))
            return false;
        if (engine->end == BATCH_CANCELLED)
            break;
        result->tried++;
        if (failure.kind == finding->kind && failure.signature == finding->signature)
            result->reproduced++;
        else
            say_what_happened(engine, finding, &failure, result);
    }
    return engine != NULL;
}
