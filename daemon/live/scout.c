#include "daemon/live/scout.h"

#include "daemon/campaign/readout.h"

#define MAX_RETRIES 64
#define TIMEOUT_NS 1000000000 /* a slower analysis would take all the time */

void scout_open(struct scout *scout, const struct subject *subject, struct setting *setting,
                const atomic_bool *cancel)
{
    struct error ignored;
    *scout = (struct scout){
        .engine = engine_new(subject, RESTART_REWIND, cancel, &ignored),
        .search =
            search_new(&(struct search_options){ .seed = setting->seed,
                                                 .max_stall_ns = subject->target->max_stall_ns,
                                                 .strategy = "directed" }),
        .setting = setting,
    };
}

void scout_close(struct scout *scout)
{
    engine_free(TAKE_PTR(scout->engine));
    inspector_free(&scout->inspector);
    search_free(TAKE_PTR(scout->search));
    job_free(&scout->job);
    trace_free(&scout->trace);
}

enum loss scout_loss(const struct engine *engine)
{
    if (!engine || engine->end != BATCH_STOPPED || !engine->finished ||
        engine->finished > RF_MAX_BATCH)
        return LOSS_NONE;
    uint32_t end = engine_last_result(engine)->end;
    if (end == RF_END_UNSUPPORTED && engine->ending.code == RF_WAITS_OUTSIDE)
        return LOSS_TO_OUTSIDE;
    /* These would be no different on the live engine. */
    bool is_refused = end == RF_END_UNSUPPORTED && engine->ending.code != RF_NEVER_LISTENS &&
                      engine->ending.code != RF_TOO_MANY_THREADS &&
                      engine->ending.code != RF_CANNOT_COPY_UP;
    return is_refused || end == RF_END_MUST_YIELD ? LOSS_OF_CONTROL : LOSS_NONE;
}

static bool analyse(struct scout *scout, struct failure *failure)
{
    struct bench bench = { .engine = scout->engine,
                           .inspector = &scout->inspector,
                           .setting = scout->setting,
                           .timeout_ns = TIMEOUT_NS };
    for (int i = 0; i < MAX_RETRIES; i++) {
        if (!trial_run(&bench, &scout->job.plan, ORDER_ANALYSE, failure, &scout->error)) {
            scout->breaks_overlay = scout->engine->finished &&
                                    scout->engine->finished <= RF_MAX_BATCH &&
                                    engine_last_result(scout->engine)->end == RF_END_UNSUPPORTED &&
                                    scout->engine->ending.code == RF_CANNOT_COPY_UP;
            return false;
        }
        if (scout->engine->end != BATCH_STOPPED)
            return false;
        if (engine_last_result(scout->engine)->end != RF_END_MUST_YIELD)
            return true;
        readout_yields(scout->engine, scout->setting);
    }
    return false;
}

const struct plan *scout_next(struct scout *scout, enum failure_kind *failed_by)
{
    AUTO(failure_free) struct failure failure = { 0 };
    AUTO(survey_free) struct survey survey = { 0 };
    if (!scout->engine)
        return NULL;
    if (!search_next(scout->search, &scout->job) || !analyse(scout, &failure)) {
        scout->loss = scout_loss(scout->engine);
        engine_free(TAKE_PTR(scout->engine));
        return NULL;
    }
    const struct rf_result *result = engine_last_result(scout->engine);
    readout_trace(scout->engine, &scout->trace);
    survey_make(&survey, &scout->trace, result->trace);
    search_learn(scout->search, &scout->job,
                 &(struct outcome){ .work = result->work,
                                    .survey = &survey,
                                    .choices = &(choice_list){ 0 },
                                    .failed = failure.kind != FAILURE_NONE });
    *failed_by = failure_counts(&failure) && !failure.is_timeout ? failure.kind : FAILURE_NONE;
    return &scout->job.plan;
}
