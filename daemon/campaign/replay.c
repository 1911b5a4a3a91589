#include "daemon/campaign/replay.h"

#include "daemon/campaign/confirm.h"
#include "daemon/campaign/divergence.h"
#include "daemon/campaign/readout.h"
#include "daemon/campaign/refit.h"
#include "schedules/likeness.h"
#include "schedules/secrets.h"

#define DEFAULT_TIMEOUT_NS 60000000000
#define CHOOSING_NS 5000000000

/* The processes that replay one schedule. */
struct stage {
    struct subject subject;
    struct inspector inspector;
    struct engine *engine;
    struct bench bench;
};

static void stage_close(struct stage *stage)
{
    engine_cleanup(&stage->engine);
    inspector_free(&stage->inspector);
    subject_close(&stage->subject);
    *stage = (struct stage){ 0 };
}

static bool stage_open(struct stage *stage, const struct schedule *schedule,
                       const struct target *target, const atomic_bool *stop, struct error *err)
{
    if (!subject_open(&stage->subject, target, &schedule->modules, err))
        return false;
    stage->engine = engine_new(&stage->subject, RESTART_EXEC, stop, err);
    stage->bench = (struct bench){ stage->engine, &stage->inspector, &schedule->setting,
                                   target->timeout_ns ?: DEFAULT_TIMEOUT_NS };
    return stage->engine != NULL;
}

static bool names_program(const struct schedule *schedule, const struct subject *subject)
{
    struct error ignored;
    const struct module *program = catalog_open(subject->catalog, subject->target->path, &ignored);
    return program && program->index < schedule->modules.len;
}

bool replay_is_moved_failure(const struct finding *finding, const struct subject *subject,
                             const struct failure *failure)
{
    const struct schedule *schedule = &finding->schedule;
    AUTO_FREE char *summary = must_strdup(failure->summary);
    secrets_mask_text(&summary, subject->target, environ);
    /* In the very same build, another line is another failure. */
    return (refit_missing_module(subject, schedule) || !names_program(schedule, subject)) &&
           failure_counts(failure) &&
           likeness_of_failure(finding, failure->kind, summary,
                               failure->threads.len ? failure->threads.items : NULL);
}

void replay_adopt_schedule(struct finding *finding, const struct subject *subject,
                           const struct setting *setting, const struct plan *plan)
{
    struct schedule todays;
    confirm_assemble_schedule(&todays, subject, setting, plan);
    schedule_free(&finding->schedule);
    finding->schedule = todays;
}

void replay_mask_result(struct replay_result *result, const struct target *target)
{
    AUTO_FREE char *text = must_strdup(result->why_not.text);
    secrets_mask_text(&text, target, environ);
    error_set(&result->why_not, "%s", text);
}

void replay_adopt_finding(struct finding *finding, struct finding *todays)
{
    secrets_mask_finding(todays, environ);
    memcpy(todays->id, finding->id, sizeof todays->id);
    todays->first_run = finding->first_run;
    todays->first_seconds = finding->first_seconds;
    finding_free(finding);
    *finding = *todays;
    *todays = (struct finding){ 0 };
}

/* An analysis run, since today's build may spin or misuse the heap at sites of its own. */
static bool try_fit(const struct stage *stage, struct setting *setting, struct suspicion *suspicion,
                    struct error *err)
{
    struct bench bench = stage->bench;
    bench.setting = setting;
    do {
        if (!trial_run(&bench, &suspicion->plan, ORDER_ANALYSE, &suspicion->failure, err))
            return false;
    } while (bench.engine->end == BATCH_STOPPED &&
             engine_last_result(bench.engine)->end == RF_END_MUST_YIELD &&
             readout_yields(bench.engine, setting));
    return true;
}

/* Explains the suspicion as a search would have, and makes that the finding. */
static bool renew(const struct stage *stage, const struct setting *setting,
                  struct suspicion *suspicion, struct finding *finding, struct error *err)
{
    struct bench bench = stage->bench;
    enum confirmation outcome;
    bench.setting = setting;
    if (!confirm_in_fresh_process(&bench, suspicion, &outcome, err) ||
        (outcome == CONFIRMED && (!confirm_understand(&bench, suspicion, err) ||
                                  !confirm_complete(&bench, suspicion, &outcome, err))))
        return false;
    if (outcome == CONFIRMED)
        replay_adopt_finding(finding, &suspicion->finding);
    else
        replay_adopt_schedule(finding, &stage->subject, setting, &suspicion->plan);
    return true;
}

/* Takes the first fit that fails as the finding did, or else the likeliest. */
static bool move_finding(const struct stage *stage, struct finding *finding,
                         struct replay_result *result, struct error *err)
{
    AUTO(refit_free) struct refit refit = { 0 };
    AUTO(suspicion_free) struct suspicion suspicion = { 0 };
    AUTO(setting_free) struct setting setting = { 0 };
    AUTO(setting_free) struct setting likeliest = { 0 };
    result->was_refitted = true;
    result->applies = refit_find(&refit, &finding->schedule, &stage->subject, &result->why_not);
    uint64_t deadline_ns = os_now_ns() + CHOOSING_NS;
    for (size_t i = 0; i < refit.choices.len && os_now_ns() < deadline_ns; i++) {
        refit_apply(&refit, i, &setting, &suspicion.plan);
        if (!try_fit(stage, &setting, &suspicion, err))
            return false;
        if (i == 0)
            setting_copy(&likeliest, &setting);
        if (replay_is_moved_failure(finding, &stage->subject, &suspicion.failure)) {
            *result = (struct replay_result){ .applies = true, .was_refitted = true };
            return renew(stage, &setting, &suspicion, finding, err);
        }
        if (stage->engine->end == BATCH_CANCELLED)
            break;
    }
    refit_apply(&refit, 0, &setting, &suspicion.plan);
    replay_adopt_schedule(finding, &stage->subject, &likeliest, &suspicion.plan);
    return true;
}

static bool say_what_happened(const struct stage *stage, const struct schedule *schedule,
                              const struct failure *failure, struct replay_result *result,
                              struct error *err)
{
    const struct engine *engine = stage->engine;
    bool held_nothing = engine->finished && schedule->plan.slowdowns.len &&
                        !engine_last_result(engine)->holds_begun;
    result->applies = result->reproduced || !held_nothing;
    if (failure->kind != FAILURE_NONE && !held_nothing) {
        error_set(&result->why_not, "it failed in another way: %s", failure->summary);
        return true;
    }
    struct error step = { "" };
    if (!failure->is_timeout && !divergence_find(&stage->bench, schedule, &step, err))
        return false;
    bool is_whole = schedule->plan.slowdowns.len == 1 && !held_nothing;
    bool blames_cpu = held_nothing && schedule->setting.cpu_features != subject_cpu_features();
    error_set(&result->why_not, "%s%s%s%s",
              held_nothing ? "no thread reached its slowdown" : "the run passed",
              *step.text ? "; it left the schedule at "
              : is_whole ? ", though every step was taken"
                         : "",
              step.text, blames_cpu ? "; this processor makes libc take other paths" : "");
    return true;
}

/* Without its yield sites a plain run may spin until the timeout. So if they may be missing, an
 * analysis run shows first which modules there are. */
static bool look_before_running(const struct stage *stage, const struct finding *finding,
                                bool *is_rebuilt, struct error *err)
{
    const struct schedule *schedule = &finding->schedule;
    const struct subject *subject = &stage->subject;
    AUTO(setting_free) struct setting setting = { 0 };
    AUTO(suspicion_free) struct suspicion plain = { 0 };
    bool is_other_program = false;
    if (!names_program(schedule, subject))
        VEC_EACH(module, &schedule->modules)
            is_other_program |= strcmp(module->name, basename(finding->target.path)) == 0;
    *is_rebuilt = false;
    if (!is_other_program &&
        !(schedule->setting.yields.len && refit_missing_module(subject, schedule)))
        return true;
    setting_copy(&setting, &schedule->setting);
    if (!try_fit(stage, &setting, &plain, err))
        return false;
    *is_rebuilt = stage->engine->end != BATCH_CANCELLED && refit_missing_module(subject, schedule);
    return true;
}

bool replay_run(struct finding *finding, const struct target *target, uint32_t times,
                const atomic_bool *stop, struct replay_result *result, struct error *err)
{
    const struct schedule *schedule = &finding->schedule;
    AUTO(stage_close) struct stage stage = { 0 };
    AUTO(failure_free) struct failure failure = { 0 };
    *result = (struct replay_result){ .applies = true };
    bool must_move;
    if (!stage_open(&stage, schedule, target, stop, err) ||
        !look_before_running(&stage, finding, &must_move, err))
        return false;
    while (result->tried < times && result->applies) {
        if (must_move) {
            must_move = false;
            if (!move_finding(&stage, finding, result, err))
                return false;
            stage_close(&stage);
            if (!stage_open(&stage, schedule, target, stop, err))
                return false;
            continue;
        }
        if (!trial_run(&stage.bench, &schedule->plan, 0, &failure, err))
            return false;
        if (stage.engine->end == BATCH_CANCELLED)
            break;
        bool is_same = failure.kind == finding->kind && failure.signature == finding->signature;
        must_move = !is_same && !result->tried && !result->was_refitted &&
                    (refit_missing_module(&stage.subject, schedule) ||
                     replay_is_moved_failure(finding, &stage.subject, &failure));
        if (must_move)
            continue;
        result->tried++;
        result->reproduced += is_same;
        if (!is_same && !*result->why_not.text &&
            !say_what_happened(&stage, schedule, &failure, result, err))
            return false;
    }
    return true;
}
