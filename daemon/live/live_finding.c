#include "daemon/live/live_finding.h"

#include "daemon/campaign/confirm.h"
#include "daemon/live/lookout.h"
#include "schedules/minimise.h"

#define MINIMISING_NS 3000000000
#define REPLAYING_NS 3000000000
#define REPLAYS 10
#define WITNESSING_NS 2000000000
#define WITNESSED_HOLD_NS 10000000
#define MAX_WITNESSES 512
/* How long a server gets to fail again under the traffic that is still coming. */
#define SERVED_TRY_NS 500000000
#define TRIES_PER_CANDIDATE 3
#define OPINION_NS 1000000000
#define OPINION_TRIES 20
#define OPINION_HANG_NS 300000000

struct rerun {
    struct live_engine *engine;
    struct live_order order;
    struct live_outcome *best; /* the failure of the best plan so far */
    size_t best_len;
    uint64_t deadline_ns;
    bool failed;
    struct error *err;
};

enum repeat { REPEATS, DIFFERS, REPEAT_STOPPED };

/* With `explains`, a run that fails in the same way is left in `outcome`. */
static enum repeat run_again(struct rerun *work, const struct plan *plan, bool explains,
                             struct live_outcome *outcome)
{
    struct live_order order = work->order;
    order.plan = plan;
    order.explains = explains;
    if (order.pace == PACE_SERVED)
        order.deadline_ns = os_now_ns() + SERVED_TRY_NS;
    work->failed |= !live_engine_try(work->engine, &order, outcome, work->err);
    if (work->failed || atomic_load(work->engine->cancel))
        return REPEAT_STOPPED;
    return failure_counts(&outcome->failure) &&
                   outcome->failure.signature == work->best->failure.signature
               ? REPEATS
               : DIFFERS;
}

static void adopt(struct rerun *work, struct live_outcome *outcome)
{
    live_outcome_free(work->best);
    *work->best = *outcome;
    *outcome = (struct live_outcome){ 0 };
}

/* A candidate must fail every time, or a smaller plan would cost the replay rate. */
static enum trial try_candidate(void *context, const struct plan *candidate)
{
    struct rerun *work = context;
    AUTO(live_outcome_free) struct live_outcome outcome = { 0 };
    /* A hold's condition is all that tells who overtook it, so it is not simplified away. */
    if (candidate->slowdowns.len >= work->best_len)
        return TRIAL_PASSES;
    for (int i = 1; i <= TRIES_PER_CANDIDATE; i++) {
        enum repeat repeat = os_now_ns() > work->deadline_ns
                                 ? REPEAT_STOPPED
                                 : run_again(work, candidate, i == TRIES_PER_CANDIDATE, &outcome);
        if (repeat != REPEATS)
            return repeat == DIFFERS ? TRIAL_PASSES : TRIAL_STOP;
    }
    adopt(work, &outcome);
    work->best_len = candidate->slowdowns.len;
    return TRIAL_FAILS;
}

static bool is_really_hung(struct rerun *work, const struct plan *plan)
{
    AUTO(live_outcome_free) struct live_outcome outcome = { 0 };
    uint64_t timeout_ns = work->order.timeout_ns;
    if (work->engine->subject->target->timeout_ns || timeout_ns >= LIVE_SURE_TIMEOUT_NS)
        return true;
    work->order.timeout_ns = LIVE_SURE_TIMEOUT_NS;
    enum repeat repeat = DIFFERS;
    for (int i = 0; i < TRIES_PER_CANDIDATE && repeat == DIFFERS && outcome.clock_ns < timeout_ns;
         i++)
        repeat = run_again(work, plan, false, &outcome);
    work->order.timeout_ns = timeout_ns;
    return repeat == REPEATS;
}

static bool is_explained(const struct finding *story)
{
    VEC_EACH(slowdown, &story->slowdowns)
        if (!slowdown->was_overtaken)
            return false;
    return true;
}

static void find_overtakers(struct rerun *work, const struct plan *plan,
                            const struct blocks *blocks)
{
    AUTO(live_outcome_free) struct live_outcome outcome = { 0 };
    AUTO_VEC site_list witnesses = { 0 };
    uint64_t deadline_ns = os_now_ns() + WITNESSING_NS;
    if (!plan->slowdowns.len || is_explained(&work->best->story) || work->best->failure.is_timeout)
        return;
    blocks_list_accesses(blocks, plan->slowdowns.items[0].at.site, MAX_WITNESSES, &witnesses);
    work->order.witnesses = &witnesses;
    work->order.deadline_ns = deadline_ns;
    /* The traps slow the overtaker down too. */
    AUTO(plan_free) struct plan longer = { 0 };
    plan_copy(&longer, plan);
    VEC_EACH(slowdown, &longer.slowdowns)
        slowdown->limit_ns = MAX(slowdown->limit_ns, WITNESSED_HOLD_NS);
    for (int i = 0; i < REPLAYS && !work->failed && os_now_ns() < deadline_ns &&
                    !is_explained(&work->best->story);
         i++)
        if (run_again(work, &longer, true, &outcome) == REPEATS && outcome.story.slowdowns.len)
            adopt(work, &outcome);
    work->order.witnesses = NULL;
    work->order.deadline_ns = 0;
}

/* The first that fails gives the finding its timeline. */
static void measure_replays(struct rerun *work, const struct plan *plan, struct finding *finding)
{
    AUTO(live_outcome_free) struct live_outcome outcome = { 0 };
    AUTO(lookout_free) struct lookout lookout = { 0 };
    uint64_t deadline_ns = os_now_ns() + REPLAYING_NS;
    while (finding->tried < REPLAYS && os_now_ns() < deadline_ns) {
        work->order.observer =
            finding->reproduced ? (struct observer){ 0 } : lookout_begin(&lookout, NULL);
        enum repeat repeat = run_again(work, plan, false, &outcome);
        lookout_end(&lookout, repeat == REPEATS ? finding : NULL);
        if (repeat == REPEAT_STOPPED)
            return;
        finding->tried++;
        finding->reproduced += repeat == REPEATS;
    }
}

static void assemble(const struct rerun *work, const struct plan *plan, struct finding *finding)
{
    const struct subject *subject = work->engine->subject;
    struct finding *story = &work->best->story;
    struct failure *failure = &work->best->failure;
    confirm_assemble_schedule(&finding->schedule, subject, work->order.setting, plan);
    target_copy(&finding->target, subject->target);
    if (failure->is_timeout)
        finding->target.timeout_ns = work->order.timeout_ns;
    finding->pace = work->order.pace;
    finding->kind = failure->kind;
    finding->signature = failure->signature;
    finding->summary = must_strdup(failure->summary);
    finding->output = TAKE_PTR(story->output);
    VEC_ASSIGN(&finding->threads, &failure->threads);
    VEC_ASSIGN(&finding->slowdowns, &story->slowdowns);
    VEC_ASSIGN(&finding->steps, &story->steps);
    failure->threads.len = story->slowdowns.len = story->steps.len = 0;
    confirm_name_finding(finding, subject->target);
}

bool live_finding_make(struct live_engine *engine, const struct live_order *order,
                       const struct blocks *blocks, struct live_outcome *outcome,
                       struct finding *finding, bool *is_real, struct error *err)
{
    AUTO(plan_free) struct plan plan = { 0 };
    plan_copy(&plan, order->plan);
    plan.checked.len = 0;
    struct rerun work = {
        .engine = engine,
        .order = { .setting = order->setting,
                   .pace = order->pace,
                   .timeout_ns = order->timeout_ns },
        .best = outcome,
        .best_len = plan.slowdowns.len,
        .err = err,
    };
    if (order->pace == PACE_SERVED && !outcome->has_listened)
        work.order.pace = PACE_FREE;
    *is_real = !outcome->failure.is_timeout || order->is_endless || is_really_hung(&work, &plan);
    if (!*is_real || work.failed)
        return !work.failed;
    work.deadline_ns = os_now_ns() + MINIMISING_NS;
    minimise(&plan, try_candidate, &work);
    bool may_be_normal =
        outcome->failure.kind == FAILURE_EXIT || outcome->failure.kind == FAILURE_CHECK;
    if (work.failed || (may_be_normal && !plan.slowdowns.len && work.order.pace != PACE_SERVED &&
                        !confirm_refuse_plain_failure(engine->subject, &engine->workspace,
                                                      order->timeout_ns ?: LIVE_SURE_TIMEOUT_NS,
                                                      engine->cancel, &outcome->failure, err)))
        return false;
    find_overtakers(&work, &plan, blocks);
    if (!work.failed)
        measure_replays(&work, &plan, finding);
    assemble(&work, &plan, finding);
    return !work.failed;
}

bool live_finding_is_alike(enum failure_kind serial, enum failure_kind live)
{
    if (serial == FAILURE_DEADLOCK || serial == FAILURE_HANG)
        return live == FAILURE_DEADLOCK || (live == FAILURE_HANG && serial == FAILURE_HANG);
    /* Without the serial engine's heap checks, the damage shows later. */
    if (serial == FAILURE_HEAP)
        return live == FAILURE_HEAP || live == FAILURE_CRASH || live == FAILURE_ASSERT;
    return serial == live;
}

void live_finding_give_opinion(struct finding *finding, const struct subject *subject,
                               const struct plan *plan, const atomic_bool *cancel)
{
    AUTO(live_engine_close) struct live_engine engine = { 0 };
    AUTO(live_outcome_free) struct live_outcome outcome = { 0 };
    struct error ignored;
    /* Only a loop that the serial engine proved endless may be cut short. */
    bool spins = finding->kind == FAILURE_HANG && finding->schedule.setting.yields.len &&
                 !finding->target.timeout_ns;
    struct live_order order = { .plan = plan,
                                .setting = &finding->schedule.setting,
                                .pace = PACE_TURNS,
                                .timeout_ns = spins ? OPINION_HANG_NS : finding->target.timeout_ns,
                                .deadline_ns = os_now_ns() + OPINION_NS };
    if (plan->slowdowns.len > RF_LIVE_MAX_SLOWDOWNS ||
        !live_engine_open(&engine, subject, cancel, &ignored))
        return;
    while (finding->live_tried < OPINION_TRIES && os_now_ns() < order.deadline_ns &&
           live_engine_run(&engine, &order, &outcome, &ignored) && outcome.end == LIVE_ENDED) {
        finding->live_tried++;
        finding->live_reproduced += live_finding_is_alike(finding->kind, outcome.failure.kind);
    }
}
