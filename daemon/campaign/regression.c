#include "daemon/campaign/regression.h"

#include "daemon/campaign/replay.h"
#include "daemon/campaign/resume.h"
#include "daemon/live/live_replay.h"
#include "schedules/finding_json.h"
#include "schedules/likeness.h"

#define LIVE_TRIES 10
/* A bug that took M runs is missed by 20 M with a chance of about e^-20. */
#define RUNS_FACTOR 20
#define MIN_RUNS 5000
#define TIME_FACTOR 5
#define MIN_TIME_NS 10000000000

/* The search near one case. */
struct nearby {
    regression_cases *cases;
    struct regression_case *own;
    const struct campaign_listener *listener;
    atomic_bool stop;
    bool was_refused; /* by the listener */
};

void regression_cases_free(regression_cases *cases)
{
    VEC_EACH(each, cases) {
        finding_free(&each->finding);
        target_free(&each->target);
    }
    VEC_FREE(cases);
}

void regression_rule_out(struct regression_case *each)
{
    each->verdict = REGRESSION_DOES_NOT_APPLY;
    target_free(&each->target);
}

static void replay_case(struct regression_case *each, const atomic_bool *stop)
{
    struct finding *finding = &each->finding;
    struct replay_result result;
    bool is_live = finding->pace != PACE_SERIAL;
    uint64_t began_ns = os_now_ns();
    if (finding->pace == PACE_SERVED)
        error_set(&each->why_not, "it needs outside traffic; send that to `replay %s`",
                  finding->id);
    if (finding->pace == PACE_SERVED ||
        !(is_live ? live_replay_run : replay_run)(finding, &each->target, is_live ? LIVE_TRIES : 1,
                                                  stop, &result, &each->why_not)) {
        regression_rule_out(each);
        return;
    }
    replay_mask_result(&result, &each->target);
    each->runs = result.applies ? result.tried : 0;
    each->spent_ns = os_now_ns() - began_ns;
    each->why_not = result.why_not;
    each->is_renewed = result.reproduced && result.was_refitted;
    each->verdict = result.reproduced ? REGRESSION_FAILS
                    : result.applies  ? REGRESSION_NOT_SEEN
                                      : REGRESSION_DOES_NOT_APPLY;
}

static bool is_case_of(const struct regression_case *each, const struct finding *found)
{
    return each->target.path && strcmp(each->target.path, found->target.path) == 0 &&
           likeness_of_failure(&each->finding, found->kind, found->summary,
                               found->threads.len ? found->threads.items : NULL);
}

/* Of several cases that fail alike, the one with the same race; or else one that has not failed. */
static struct regression_case *case_of(const struct nearby *nearby, const struct finding *found)
{
    if (is_case_of(nearby->own, found) && likeness_of_bug(&nearby->own->finding, found))
        return nearby->own;
    struct regression_case *alike = is_case_of(nearby->own, found) ? nearby->own : NULL;
    VEC_EACH(each, nearby->cases) {
        if (is_case_of(each, found) && likeness_of_bug(&each->finding, found))
            return each;
        if (!alike && is_case_of(each, found))
            alike = each;
    }
    return alike;
}

static bool on_finding(void *context, const struct finding *found, struct error *err)
{
    struct nearby *nearby = context;
    struct regression_case *known = case_of(nearby, found);
    if (!known) {
        nearby->was_refused = !nearby->listener->on_finding(nearby->listener->context, found, err);
        return !nearby->was_refused;
    }
    if (known->verdict != REGRESSION_FAILS) {
        struct finding todays;
        if (!finding_copy(&todays, found, err))
            return false;
        todays.is_firsthand = true;
        replay_adopt_finding(&known->finding, &todays);
        known->verdict = REGRESSION_FAILS;
        known->is_renewed = true;
    }
    if (known == nearby->own)
        atomic_store(&nearby->stop, true);
    return true;
}

static void on_progress(void *context, const struct campaign_progress *progress)
{
    struct nearby *nearby = context;
    if (atomic_load(nearby->listener->stop))
        atomic_store(&nearby->stop, true);
    nearby->listener->on_progress(nearby->listener->context, progress);
}

static void on_note(void *context, const char *text)
{
    const struct nearby *nearby = context;
    nearby->listener->on_note(nearby->listener->context, text);
}

/* `budget` has this case's own runs and time. */
static bool search_near(struct nearby *nearby, struct campaign_options budget, struct error *err)
{
    struct regression_case *own = nearby->own;
    /* A copy, because a finding replaces the case's own while the search goes on. */
    struct schedule seed;
    const struct schedule *schedule = &own->finding.schedule;
    schedule_assemble(&seed, &schedule->modules, &schedule->setting, &schedule->plan);
    AUTO(schedule_list_free) schedule_list seeds = { 0 };
    VEC_PUSH(&seeds, seed);
    budget.seeds = &seeds;
    budget.keep_going = budget.stays_near_seeds = true;
    budget.engine = own->finding.pace == PACE_SERIAL ? NULL : "live";
    budget.started_ns = os_now_ns();
    struct campaign_listener listener = { .context = nearby,
                                          .on_finding = on_finding,
                                          .on_progress = on_progress,
                                          .on_note = on_note,
                                          .stop = &nearby->stop };
    struct campaign_progress progress = { 0 };
    bool searched = resume_on_engines(&own->target, &budget, &listener, &progress, err);
    own->runs += progress.runs;
    own->spent_ns += os_now_ns() - budget.started_ns;
    if (own->verdict != REGRESSION_FAILS &&
        (!searched || (progress.runs && !progress.concurrent))) {
        if (own->verdict == REGRESSION_NOT_SEEN)
            own->why_not =
                searched ? (struct error){ "the program has no second thread now" } : *err;
        own->verdict = REGRESSION_DOES_NOT_APPLY;
        own->runs = 0;
    }
    return !nearby->was_refused;
}

static bool is_open(const struct regression_case *each)
{
    return each->target.path && each->verdict != REGRESSION_FAILS;
}

static struct campaign_options budget_for(const regression_cases *cases,
                                          const struct regression_case *own,
                                          const struct campaign_options *options)
{
    struct campaign_options budget = *options;
    if (options->time_ns) {
        size_t left = 1;
        for (const struct regression_case *later = own + 1; later < cases->items + cases->len;
             later++)
            left += is_open(later);
        uint64_t used_ns = MIN(options->time_ns, os_now_ns() - options->started_ns);
        budget.time_ns = MAX((options->time_ns - used_ns) / left, 1);
    } else if (!options->runs) {
        budget.runs = MAX(MIN_RUNS, RUNS_FACTOR * MIN(own->finding.first_run, UINT32_MAX));
        budget.time_ns =
            MAX(MIN_TIME_NS, (uint64_t)(TIME_FACTOR * 1e9 * MIN(own->finding.first_seconds, 1e6)));
    }
    return budget;
}

bool regression_run(regression_cases *cases, const struct campaign_options *options,
                    const struct campaign_listener *listener, struct error *err)
{
    VEC_EACH(each, cases)
        if (each->target.path && !atomic_load(listener->stop))
            replay_case(each, listener->stop);
    VEC_EACH(each, cases) {
        struct nearby nearby = { cases, each, listener, false, false };
        if (is_open(each) && !atomic_load(listener->stop) &&
            !search_near(&nearby, budget_for(cases, each, options), err))
            return false;
        if (each->verdict == REGRESSION_NOT_SEEN && !each->runs) {
            error_set(&each->why_not, "stopped before it was tried");
            each->verdict = REGRESSION_DOES_NOT_APPLY;
        }
    }
    return true;
}
