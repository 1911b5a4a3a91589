#include "daemon/campaign/resume.h"

#include "daemon/campaign/checkpoint.h"
#include "daemon/campaign/chronicle.h"
#include "daemon/campaign/known.h"
#include "daemon/live/live_search.h"

#define MAX_RETRIED_FINDINGS 256

static bool try_engines(const struct target *target, const struct campaign_options *options,
                        const struct campaign_listener *listener, struct campaign_progress *result,
                        struct error *err)
{
    const char *engine = options->engine;
    if (!engine || strcmp(engine, "live") != 0) {
        if (campaign_run(target, options, listener, result, err))
            return true;
        if (engine || result->loss == LOSS_NONE)
            return false;
        AUTO_FREE char *note = must_format("%s; going on with the live engine", err->text);
        listener->on_note(listener->context, note);
    }
    return live_search_run(target, options, listener, result, err);
}

bool resume_on_engines(const struct target *target, const struct campaign_options *options,
                       const struct campaign_listener *listener, struct campaign_progress *result,
                       struct error *err)
{
    AUTO(chronicle_close) struct chronicle chronicle;
    chronicle_open(&chronicle, target, listener);
    return try_engines(target, options, &chronicle.listener, result, err) ||
           chronicle_fail(&chronicle, err);
}

/* A search goes on to new runs, so the bugs that it has found must be tried first, or they would
 * seem to have gone. `seeds` borrows. */
static void list_seeds(const struct campaign_options *options, const finding_list *findings,
                       schedule_list *seeds)
{
    VEC_EACH(finding, findings) {
        if (!finding->schedule.plan.slowdowns.len ||
            !checkpoint_is_about(options->checkpoint, &finding->target))
            continue;
        AUTO_FREE char *ignored_for = known_ignored_for(options->known, finding->id);
        if (!ignored_for)
            VEC_PUSH(seeds, finding->schedule);
    }
    VEC_EACH(schedule, &checkpoint_record(options->checkpoint)->schedules)
        VEC_PUSH(seeds, *schedule);
}

bool resume_search(struct corpus *corpus, const struct target *target,
                   const struct campaign_options *options, const struct campaign_listener *listener,
                   struct campaign_progress *result, struct error *err)
{
    AUTO(checkpoint_cleanup)
    struct checkpoint *checkpoint = checkpoint_open(corpus, target, options, err);
    AUTO(corpus_findings_free) finding_list findings = { 0 };
    if (!checkpoint || !corpus_load_findings_in(corpus, basename(target->path),
                                                MAX_RETRIED_FINDINGS, &findings, err))
        return false;
    AUTO(known_free)
    struct known known = { .corpus = corpus,
                           .build = checkpoint_build(checkpoint),
                           .told = options->told };
    AUTO_VEC schedule_list seeds = { 0 };
    struct campaign_options resumed = *options;
    resumed.checkpoint = checkpoint;
    resumed.known = &known;
    resumed.seeds = &seeds;
    list_seeds(&resumed, &findings, &seeds);

    bool searched = resume_on_engines(target, &resumed, listener, result, err);
    result->earlier_runs = checkpoint_record(checkpoint)->runs;
    result->earlier_seconds = (double)checkpoint_record(checkpoint)->time_ns / 1e9;
    return searched && checkpoint_save(checkpoint, result, err);
}
