#include "daemon/campaign/side_search.h"

#include "daemon/campaign/readout.h"

#define MAX_RUNS 100
#define MIN_RUNS 3      /* the first has no slowdowns */
#define SCOUTING_RUNS 8 /* walks are analysed at first, to learn where to step */

struct side_search side_search_begin(const struct bench *bench, const char *strategy,
                                     uint64_t time_ns)
{
    struct search_options options = { .seed = bench->setting->seed,
                                      .strategy = strategy,
                                      .max_stall_ns =
                                          bench->engine->subject->target->max_stall_ns };
    return (struct side_search){ .bench = *bench,
                                 .search = search_new(&options),
                                 .deadline_ns = os_now_ns() + time_ns };
}

bool side_search_next(struct side_search *side, bool *has_run, struct error *err)
{
    struct job *job = &side->job;
    struct engine *engine = side->bench.engine;
    AUTO(survey_free) struct survey survey = { 0 };
    *has_run = false;
    if (side->runs == MAX_RUNS || (side->runs >= MIN_RUNS && os_now_ns() > side->deadline_ns) ||
        !search_next(side->search, job))
        return true;
    job->analyse |= !job->walk.kind || side->runs < SCOUTING_RUNS;
    side->runs++;
    struct order order = { &job->plan, job->analyse ? ORDER_ANALYSE : 0,
                           job->walk.kind ? &job->walk : NULL };
    if (!trial_order(&side->bench, order, &search_knowledge(side->search)->steps, &side->failure,
                     err))
        return false;
    if (engine->end != BATCH_STOPPED)
        return true;
    if (job->walk.kind)
        readout_walk(engine, &job->plan);
    if (job->analyse) {
        readout_trace(engine, &side->trace);
        survey_make(&survey, &side->trace, 0);
    }
    search_learn(side->search, job,
                 &(struct outcome){ .survey = job->analyse ? &survey : NULL,
                                    .choices = &(choice_list){ 0 },
                                    .failed = side->failure.kind });
    *has_run = true;
    return true;
}

void side_search_free(struct side_search *side)
{
    search_free(side->search);
    trace_free(&side->trace);
    job_free(&side->job);
    failure_free(&side->failure);
}
