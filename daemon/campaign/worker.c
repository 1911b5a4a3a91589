#include "daemon/campaign/worker.h"

#include "daemon/campaign/chronicle.h"
#include "daemon/campaign/readout.h"
#include "daemon/campaign/repeat_check.h"
#include "daemon/campaign/seeds.h"
#include "daemon/campaign/triage.h"
#include "daemon/live/scout.h"

#define MAX_JOBS 256
/* A batch is about this much work: long enough to hide the stop between batches, and short enough
 * for the search to hear back soon. */
#define BATCH_WORK 2000000
#define MAX_RETRIES 64

#define MIN_WATCHDOG_NS 100000000
#define MIN_TIMEOUT_NS 10000000000
#define MIN_TIME_LIMIT_NS 600000000000

struct worker {
    struct hunt *hunt;
    struct engine *engine;
    struct inspector inspector;
    struct repeat_check check;
    struct job jobs[MAX_JOBS];
    size_t first, count; /* the jobs still to run */
    size_t batch_size;
    uint32_t retries; /* of the first */
    /* Copies of the hunt's, as of this batch. */
    struct setting setting;
    struct step_sites steps;
    uint64_t watchdog_ns, timeout_ns;
    struct trace trace;
    choice_list choices;
};

static void worker_cleanup(struct worker **owner)
{
    struct worker *worker = *owner;
    engine_free(worker->engine);
    inspector_free(&worker->inspector);
    for (size_t i = 0; i < MAX_JOBS; i++)
        job_free(&worker->jobs[i]);
    setting_free(&worker->setting);
    VEC_FREE(&worker->steps.outer);
    VEC_FREE(&worker->steps.inner);
    trace_free(&worker->trace);
    VEC_FREE(&worker->choices);
    free(worker);
}

static void ask_search(struct worker *worker)
{
    struct hunt *hunt = worker->hunt;
    size_t most = MAX(1, MIN(MAX_JOBS, BATCH_WORK / (worker->engine->analysis_work + 1)));
    worker->batch_size = MIN(most, 2 * worker->batch_size + 1);
    worker->first = 0;
    while (worker->count < worker->batch_size &&
           search_next(hunt->search, &worker->jobs[worker->count]))
        if (worker->jobs[worker->count++].analyse)
            break;
    hunt->busy_workers += worker->count > 0;
}

/* With the lock held. Returns how many of the worker's jobs to run now; 0 ends it. */
static size_t wait_for_jobs(struct worker *worker, bool is_first)
{
    struct hunt *hunt = worker->hunt;
    uint64_t budget = hunt->options->runs ? hunt->options->runs : UINT64_MAX;
    while (!atomic_load(&hunt->is_over) && (is_first || !hunt->needs_one_worker || worker->count)) {
        bool may_run = !hunt->is_paused && hunt->runs_begun < budget;
        if (may_run && !worker->count)
            ask_search(worker);
        if (may_run && worker->count)
            return MIN(worker->count, budget - hunt->runs_begun);
        hunt->progress.is_exhausted = may_run && !hunt->busy_workers;
        if (hunt->progress.is_exhausted || (hunt->progress.runs >= budget && !hunt->is_paused))
            break;
        pthread_cond_wait(&hunt->changed, &hunt->lock);
    }
    return 0;
}

static size_t take_jobs(struct worker *worker, bool is_first)
{
    struct hunt *hunt = worker->hunt;
    hunt_lock(hunt);
    size_t count = wait_for_jobs(worker, is_first);
    hunt->runs_begun += count;
    setting_copy(&worker->setting, &hunt->setting);
    VEC_ASSIGN(&worker->steps.outer, &search_knowledge(hunt->search)->steps.outer);
    VEC_ASSIGN(&worker->steps.inner, &search_knowledge(hunt->search)->steps.inner);
    worker->watchdog_ns = hunt->watchdog_ns;
    worker->timeout_ns = hunt->timeout_ns;
    worker->engine->restart = MAX(worker->engine->restart, hunt->restart);
    pthread_mutex_unlock(&hunt->lock);
    return count;
}

static struct bench bench_of(struct worker *worker)
{
    return (struct bench){ worker->engine, &worker->inspector, &worker->setting,
                           worker->timeout_ns };
}

static bool run_jobs(struct worker *worker, size_t count, struct error *err)
{
    struct order orders[MAX_JOBS];
    const struct job *jobs = &worker->jobs[worker->first];
    /* An analysis has a longer leash, so it goes alone. */
    for (size_t i = 0; i < count; i++) {
        orders[i] = (struct order){ &jobs[i].plan, jobs[i].analyse ? ORDER_ANALYSE : 0,
                                    jobs[i].walk.kind ? &jobs[i].walk : NULL };
        count = jobs[i].analyse ? MAX(i, 1) : count;
    }
    struct batch batch = { .setting = &worker->setting,
                           .orders = orders,
                           .count = count,
                           .steps = &worker->steps,
                           .timeout_ns = jobs->analyse ? worker->timeout_ns * TRIAL_ANALYSIS_FACTOR
                                                       : worker->watchdog_ns };
    return engine_run(worker->engine, &batch, err);
}

/* With the lock held. */
static void count_run(struct worker *worker, const struct rf_result *result)
{
    struct hunt *hunt = worker->hunt;
    struct campaign_progress *progress = &hunt->progress;
    progress->runs++;
    if (!result)
        return;
    progress->threads = MAX(progress->threads, result->threads);
    progress->concurrent |=
        (result->flags & RF_RAN_CONCURRENTLY) && result->end != RF_END_MUST_YIELD;
    progress->restart =
        restart_name(MAX(worker->engine->restart, result->flags & RF_SPOILED_TEMPLATE ? RESTART_EXEC
                                                  : result->flags & RF_SPOILED        ? RESTART_FORK
                                                                               : RESTART_REWIND));
    if ((result->flags & RF_WROTE_OUTSIDE) && !hunt->needs_one_worker &&
        hunt->options->workers > 1) {
        AUTO_FREE char *note = workspace_explain_sharing(&worker->engine->workspace);
        hunt->listener->on_note(hunt->listener->context, note);
    }
    if ((result->flags & RF_REFUSED_HOST) && !hunt->has_refused_host)
        hunt->listener->on_note(hunt->listener->context,
                                "the program tried to reach another host, and was told that the "
                                "network is unreachable; --network host allows it");
    hunt->has_refused_host |= !!(result->flags & RF_REFUSED_HOST);
    if ((result->flags & RF_CROSSED_MOUNTS) && !hunt->has_crossed_mounts)
        hunt->listener->on_note(hunt->listener->context,
                                "a rename or link failed with EXDEV, perhaps only because of the "
                                "overlay; with RACEFUZZ_NO_OVERLAY=1 the real files are changed");
    hunt->has_crossed_mounts |= !!(result->flags & RF_CROSSED_MOUNTS);
    if ((result->flags & RF_RAN_FOREIGN) && !hunt->has_run_foreign)
        hunt->listener->on_note(hunt->listener->context,
                                "several programs are linked at one address (non-PIE), and only "
                                "the first is slowed down; --only chooses another");
    hunt->has_run_foreign |= !!(result->flags & RF_RAN_FOREIGN);
    hunt->needs_one_worker |= result->flags & RF_WROTE_OUTSIDE;
}

/* With the lock held. */
static void finish_job(struct worker *worker, const struct rf_result *result, struct survey *survey,
                       bool failed)
{
    struct hunt *hunt = worker->hunt;
    const struct job *job = &worker->jobs[worker->first++];
    const struct knowledge *knowledge = search_knowledge(hunt->search);
    worker->choices.len = worker->retries = 0;
    if (result && job->walk.logs_choices)
        readout_choices(worker->engine, result, &worker->choices);
    if (result && !failed && job->wants_analysis && !job->walk.kind)
        tried_add(&hunt->tried, &job->plan);
    search_learn(hunt->search, job,
                 &(struct outcome){ .work = result ? result->work : 0,
                                    .survey = survey,
                                    .choices = &worker->choices,
                                    .was_cut = !result || (result->flags & RF_WALK_CUT),
                                    .reached_new_code = result && (result->flags & RF_NEW_CODE),
                                    .failed = failed });
    bool has_grown = knowledge->pairs + knowledge->pairs_reversed !=
                     hunt->progress.pairs + hunt->progress.pairs_reversed;
    hunt->progress.pairs = knowledge->pairs;
    hunt->progress.pairs_reversed = knowledge->pairs_reversed;
    if (has_grown) {
        hunt->progress.last_new_seconds = hunt_seconds(hunt);
        chronicle_add_progress(hunt->listener->coverage, &hunt->progress,
                               hunt->progress.last_new_seconds);
    }
    if (--worker->count == 0)
        hunt->busy_workers--;
}

/* With the lock held. The first run tells how long the others should take. */
static void adopt_baseline(struct worker *worker, const struct rf_result *result, uint64_t took_ns)
{
    struct hunt *hunt = worker->hunt;
    uint64_t given_ns = hunt->subject.target->timeout_ns;
    hunt->has_baseline = true;
    seeds_suggest(hunt, result ? result->trace : 0);
    hunt->timeout_ns = worker->timeout_ns = given_ns ? given_ns : MAX(MIN_TIMEOUT_NS, 10 * took_ns);
    hunt->watchdog_ns = MIN(hunt->timeout_ns, MAX(MIN_WATCHDOG_NS, 3 * took_ns));
    if (result)
        hunt->setting.time_limit_ns = MAX(MIN_TIME_LIMIT_NS, 10 * result->now_ns);
}

static void survey_run(struct worker *worker, struct survey *survey)
{
    readout_trace(worker->engine, &worker->trace);
    survey_make(survey, &worker->trace, engine_last_result(worker->engine)->trace);
    readout_set_tripwires(worker->engine);
    if (survey->is_sampled)
        readout_favour_sites(worker->engine, survey);
}

/* True if the job must be run again: with more yield sites, or under analysis to find them. */
static bool needs_retry(struct worker *worker, struct job *job, const struct rf_result *result)
{
    struct hunt *hunt = worker->hunt;
    if (result ? result->end != RF_END_MUST_YIELD : job->analyse)
        return false;
    hunt_lock(hunt);
    count_run(worker, result);
    if (result)
        readout_yields(worker->engine, &hunt->setting);
    pthread_mutex_unlock(&hunt->lock);
    job->analyse = true;
    worker->retries++;
    return true;
}

/* A child that crashes with no slowdown, in a run that passes all the same, is meant to: it is a
 * death test. `retries` says whether that has just come to light. */
static bool learn_expected_deaths(struct worker *worker, bool *retries, struct error *err)
{
    struct hunt *hunt = worker->hunt;
    const struct plan empty = { 0 };
    AUTO(failure_free) struct failure failure = { 0 };
    struct bench bench = bench_of(worker);
    hunt_lock(hunt);
    *retries = !hunt->knows_deaths || hunt->setting.deaths.len != worker->setting.deaths.len;
    bool must_look = !hunt->knows_deaths;
    pthread_mutex_unlock(&hunt->lock);
    if (must_look && !trial_run(&bench, &empty, ORDER_ANALYSE | RF_PLAN_SURVIVES, &failure, err))
        return false;
    hunt_lock(hunt);
    bool has_ended = must_look && worker->engine->end == BATCH_STOPPED;
    if (has_ended && engine_last_result(worker->engine)->end == RF_END_MUST_YIELD)
        readout_yields(worker->engine, &hunt->setting);
    else if (must_look && (hunt->knows_deaths = true) && has_ended && failure.kind == FAILURE_NONE)
        readout_deaths(worker->engine, &hunt->setting);
    pthread_mutex_unlock(&hunt->lock);
    return true;
}

/* The run that ended the batch, or with no `result`, that timed out. */
static bool conclude(struct worker *worker, const struct rf_result *result, uint64_t took_ns,
                     struct error *err)
{
    struct hunt *hunt = worker->hunt;
    struct job *job = &worker->jobs[worker->first];
    AUTO(suspicion_free) struct suspicion suspicion = { 0 };
    AUTO(survey_free) struct survey survey = { 0 };
    if (needs_retry(worker, job, result))
        return worker->retries < MAX_RETRIES ||
               fail(err, "the program spins in code where racefuzz cannot make it yield");
    if (result && result->end == RF_END_UNSUPPORTED)
        return readout_refusal(worker->engine, err);
    bool retries = false;
    if (result && worker->engine->ending.in_child &&
        (result->end == RF_END_SIGNAL || result->end == RF_END_HEAP) &&
        !learn_expected_deaths(worker, &retries, err))
        return false;
    if (retries) {
        hunt_lock(hunt);
        hunt->runs_begun--;
        pthread_mutex_unlock(&hunt->lock);
        return true;
    }
    if (!result)
        diagnose_timeout(&suspicion.failure);
    else if (!diagnose(worker->engine, &worker->inspector, &suspicion.failure, err))
        return false;
    bool failed = failure_counts(&suspicion.failure), is_surveyed = result && job->analyse;
    if (job->walk.kind && (failed || is_surveyed))
        readout_walk(worker->engine, &job->plan);
    uint64_t survey_began_ns = os_now_ns();
    if (is_surveyed)
        survey_run(worker, &survey);
    if (failed)
        plan_copy(&suspicion.plan, &job->plan);

    hunt_lock(hunt);
    count_run(worker, result);
    uint64_t run = hunt->progress.runs;
    if (!hunt->has_baseline)
        adopt_baseline(worker, result, took_ns);
    if (!worker->check.has_trace && !job->plan.slowdowns.len && !job->walk.kind)
        repeat_check_begin(&worker->check, result, &worker->setting);
    hunt->progress.over_stall += suspicion.failure.is_over_stall;
    hunt->busy_workers++; /* so that nobody gives up while this may yet be a finding */
    hunt->is_paused |= failed && hunt_pauses_for_failures(hunt);
    finish_job(worker, result, is_surveyed ? &survey : NULL,
               suspicion.failure.kind != FAILURE_NONE);
    if (is_surveyed)
        hunt->progress.analysis_seconds += (double)(os_now_ns() - survey_began_ns) / 1e9;
    pthread_mutex_unlock(&hunt->lock);

    struct bench bench = bench_of(worker);
    bool ok = !failed || triage(hunt, &bench, &suspicion, run, err);
    hunt_lock(hunt);
    hunt->busy_workers--;
    pthread_cond_broadcast(&hunt->changed);
    pthread_mutex_unlock(&hunt->lock);
    return ok;
}

static bool run_batch(struct worker *worker, size_t count, struct error *err)
{
    struct hunt *hunt = worker->hunt;
    const struct engine *engine = worker->engine;
    uint64_t began_ns = os_now_ns();
    bool is_analysis = worker->jobs[worker->first].analyse;
    if (!run_jobs(worker, count, err))
        return false;
    size_t plain = engine->finished - (engine->end == BATCH_STOPPED);
    hunt_lock(hunt);
    for (size_t i = 0; i < plain; i++) {
        count_run(worker, &engine->results[i]);
        finish_job(worker, &engine->results[i], NULL, false);
    }
    uint64_t took_ns = os_now_ns() - began_ns;
    *(is_analysis ? &hunt->progress.analysis_runs : &hunt->progress.search_runs) +=
        engine->finished;
    if (engine->finished)
        *(is_analysis ? &hunt->progress.analysis_seconds : &hunt->progress.search_seconds) +=
            (double)took_ns / 1e9;
    hunt->runs_begun -= count - plain - (engine->end != BATCH_CANCELLED);
    pthread_mutex_unlock(&hunt->lock);
    if (engine->end == BATCH_CANCELLED)
        return true;
    worker->check.runs += engine->finished;
    return conclude(worker, engine->end == BATCH_STOPPED ? engine_last_result(engine) : NULL,
                    took_ns, err);
}

/* Without an analysis of its own, an engine cannot tell when a run reaches new code. */
static void begin_with_analysis(struct worker *worker)
{
    struct hunt *hunt = worker->hunt;
    hunt_lock(hunt);
    search_blank_job(&worker->jobs[0]);
    worker->jobs[0].analyse = true;
    worker->count = 1;
    hunt->busy_workers++;
    pthread_mutex_unlock(&hunt->lock);
}

static bool work(struct worker *worker, bool is_first, struct error *err)
{
    struct hunt *hunt = worker->hunt;
    worker->engine = engine_new(&hunt->subject, RESTART_REWIND, &hunt->is_over, err);
    if (!worker->engine)
        return false;
    if (!is_first)
        begin_with_analysis(worker);
    for (size_t count; (count = take_jobs(worker, is_first));) {
        if (!run_batch(worker, count, err))
            return false;
        if (*worker->engine->why_not_rewound.text)
            hunt_distrust(hunt, RESTART_FORK, worker->engine->why_not_rewound.text);
        struct bench bench = bench_of(worker);
        if (!repeat_check_run(&worker->check, hunt, &bench, err))
            return false;
        /* Only the first worker runs until there is a baseline. */
        if (is_first && hunt->has_baseline && !hunt->progress.concurrent)
            break;
    }
    return true;
}

void worker_run(struct hunt *hunt, bool is_first)
{
    AUTO(worker_cleanup) struct worker *worker = must_alloc(1, sizeof *worker);
    struct error err;
    worker->hunt = hunt;
    if (!work(worker, is_first, &err))
        hunt_fail(hunt, scout_loss(worker->engine), &err);
    else if (is_first || !hunt->needs_one_worker)
        hunt_end(hunt);
}
