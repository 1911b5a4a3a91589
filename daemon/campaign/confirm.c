#include "daemon/campaign/confirm.h"

#include <stdio.h>

#include "daemon/campaign/explain.h"
#include "daemon/campaign/landmark.h"
#include "daemon/campaign/readout.h"
#include "daemon/campaign/side_search.h"
#include "schedules/minimise.h"

#define FRESH_TRIES 3
#define REPLAYS 10
#define PLAIN_RUNS 5
#define MINIMISING_NS 3000000000
#define OVERTIME_NS 5000000000 /* for a plan that is still too long to read */
#define READABLE_SLOWDOWNS 6
#define TANGLED_SLOWDOWNS 100 /* so many that searching afresh comes before deleting */
#define AIMING_NS 1000000000
#define REPLAYING_NS 2000000000
#define PLAIN_RUNS_NS 2000000000

struct minimising {
    const struct bench *bench;
    uint64_t signature, deadline_ns;
    uint32_t trials;
    bool failed;
    struct error *err;
};

void suspicion_free(struct suspicion *suspicion)
{
    plan_free(&suspicion->plan);
    plan_free(&suspicion->confirmed);
    failure_free(&suspicion->failure);
    map_free(&suspicion->race);
    finding_free(&suspicion->finding);
}

static void adopt(struct suspicion *suspicion, struct failure *failure)
{
    failure_free(&suspicion->failure);
    suspicion->failure = *failure;
    *failure = (struct failure){ 0 };
    trial_keep_check(&suspicion->plan, &suspicion->failure);
}

static struct engine *fresh_engine(const struct bench *bench, struct error *err)
{
    guest_end_run(&bench->engine->guest, false); /* they may hold file locks */
    return engine_new(bench->engine->subject, RESTART_EXEC, bench->engine->cancel, err);
}

static struct bench with_engine(const struct bench *bench, struct engine *engine)
{
    return (struct bench){ engine, bench->inspector, bench->setting, bench->timeout_ns };
}

static char *join_output(const struct engine *engine)
{
    AUTO_FREE char *out = readout_tail(engine, 0);
    AUTO_FREE char *errors = readout_tail(engine, 1);
    bool needs_break = *out && *errors && out[strlen(out) - 1] != '\n';
    return *out || *errors ? must_format("%s%s%s", out, needs_break ? "\n" : "", errors) : NULL;
}

/* Takes the failure of the engine's last run, with all that its process can still tell. */
static void adopt_whole(const struct bench *bench, struct suspicion *suspicion,
                        struct failure *failure)
{
    if (bench->engine->end == BATCH_STOPPED)
        diagnose_all_threads(bench->engine, bench->inspector, failure);
    free(suspicion->finding.output);
    suspicion->finding.output = join_output(bench->engine);
    /* Only a recording run can be stopped with its threads described. */
    if (!failure->is_timeout || failure->threads.len || !suspicion->failure.is_timeout)
        adopt(suspicion, failure);
}

bool confirm_in_fresh_process(const struct bench *bench, struct suspicion *suspicion,
                              enum confirmation *outcome, struct error *err)
{
    AUTO(engine_cleanup) struct engine *engine = fresh_engine(bench, err);
    AUTO(failure_free) struct failure failure = { 0 };
    struct bench fresh = with_engine(bench, engine);
    trial_keep_check(&suspicion->plan, &suspicion->failure);
    *outcome = NOT_CONFIRMED;
    for (int i = 0; engine && i < FRESH_TRIES && *outcome == NOT_CONFIRMED; i++) {
        if (!trial_run(&fresh, &suspicion->plan, 0, &failure, err))
            return false;
        if (engine->end == BATCH_CANCELLED)
            *outcome = CONFIRMATION_CANCELLED;
        else if (failure_counts(&failure))
            *outcome = CONFIRMED;
        else if (suspicion->failure.is_timeout)
            break;
    }
    suspicion->is_confirmed = *outcome == CONFIRMED;
    if (suspicion->is_confirmed) {
        adopt_whole(&fresh, suspicion, &failure);
        plan_copy(&suspicion->confirmed, &suspicion->plan);
    }
    return engine != NULL;
}

static enum trial try_candidate(void *context, const struct plan *candidate)
{
    struct minimising *work = context;
    AUTO(failure_free) struct failure failure = { 0 };
    /* The first trial is the empty plan, which decides whether this is a race at all. */
    uint64_t overtime_ns = candidate->slowdowns.len > READABLE_SLOWDOWNS ? OVERTIME_NS : 0;
    if (work->trials++ > 0 && os_now_ns() > work->deadline_ns + overtime_ns)
        return TRIAL_STOP;
    work->failed = !trial_run(work->bench, candidate, 0, &failure, work->err);
    if (work->failed || work->bench->engine->end == BATCH_CANCELLED)
        return TRIAL_STOP;
    /* A check that the release of a hold happens to make does not stand in for a checked site. */
    bool is_checked = !failure.needs_check;
    VEC_EACH(site, &candidate->checked)
        is_checked |= *site == failure.needs_check;
    return failure_counts(&failure) && failure.signature == work->signature && is_checked
               ? TRIAL_FAILS
               : TRIAL_PASSES;
}

/* A hold of every thread is a search's way to say "whichever matters". */
static void name_held_threads(struct minimising *work, struct plan *plan, const struct trace *trace)
{
    VEC_EACH(event, &trace->events) {
        struct slowdown *slowdown = event->kind == EVENT_HELD && event->size < plan->slowdowns.len
                                        ? &plan->slowdowns.items[event->size]
                                        : NULL;
        if (!slowdown || slowdown->at.thread != THREAD_ANY || slowdown->buffered.site)
            continue;
        slowdown->at.thread = trace_point(trace, event).thread;
        if (try_candidate(work, plan) != TRIAL_FAILS)
            slowdown->at.thread = THREAD_ANY;
        if (work->failed)
            return;
    }
}

static bool has_wildcard(const struct plan *plan)
{
    VEC_EACH(slowdown, &plan->slowdowns)
        if (slowdown->at.thread == THREAD_ANY)
            return true;
    return false;
}

/* A walk's holds depend on each other, so deleting them gets only so far. Searching afresh, with a
 * strategy that makes few holds, often finds the same failure with one or two. */
static void search_for_shorter(struct minimising *work, struct plan *plan, const char *strategy,
                               size_t enough)
{
    struct bench hurried = *work->bench;
    hurried.timeout_ns = MIN(hurried.timeout_ns, AIMING_NS / 2);
    AUTO(side_search_free)
    struct side_search side = side_search_begin(&hurried, strategy, AIMING_NS);
    struct plan *found = &side.job.plan;
    for (bool has_run = true; has_run && !work->failed && plan->slowdowns.len > enough;) {
        work->failed = !side_search_next(&side, &has_run, work->err);
        if (!has_run || !failure_counts(&side.failure) ||
            side.failure.signature != work->signature || found->slowdowns.len >= TANGLED_SLOWDOWNS)
            continue;
        trial_keep_check(found, &side.failure);
        minimise(found, try_candidate, work);
        if (found->slowdowns.len < plan->slowdowns.len)
            plan_copy(plan, found);
    }
}

/* Without `may_search` it only deletes and merges. */
static void shorten(struct minimising *work, struct plan *plan, bool may_search)
{
    bool is_tangled = plan->slowdowns.len >= TANGLED_SLOWDOWNS;
    if (may_search && is_tangled)
        search_for_shorter(work, plan, "pct", READABLE_SLOWDOWNS);
    work->trials = 0;
    if (!work->failed)
        minimise(plan, try_candidate, work);
    if (may_search)
        search_for_shorter(work, plan, "directed", 1);
    if (may_search && !is_tangled)
        search_for_shorter(work, plan, "pct", READABLE_SLOWDOWNS);
}

/* A crash is often the late effect of a use after free, which only an analysis run sees at once. */
static bool analyse(const struct bench *bench, struct suspicion *suspicion, struct trace *trace,
                    bool *found_cause, struct error *err)
{
    AUTO(failure_free) struct failure failure = { 0 };
    if (!trial_run(bench, &suspicion->plan, ORDER_ANALYSE, &failure, err))
        return false;
    if (bench->engine->end != BATCH_STOPPED)
        return true;
    readout_trace(bench->engine, trace);
    *found_cause = failure.needs_check && failure.signature != suspicion->failure.signature;
    if (*found_cause ||
        (failure_counts(&failure) && failure.signature == suspicion->failure.signature))
        adopt_whole(bench, suspicion, &failure);
    return true;
}

bool confirm_understand(const struct bench *bench, struct suspicion *suspicion, struct error *err)
{
    AUTO(trace_free) struct trace trace = { 0 };
    struct minimising work = { .bench = bench,
                               .deadline_ns = os_now_ns() + MINIMISING_NS,
                               .err = err };
    bool again = true;
    for (int round = 0; again && round < 3; round++) {
        again = false;
        work.signature = suspicion->failure.signature;
        /* No search where that might swap this race for a known one with the same effect. */
        shorten(&work, &suspicion->plan, round == 0 && suspicion->is_confirmed);
        if (work.failed || !analyse(bench, suspicion, &trace, &again, err))
            return false;
        if (!again && round == 0 && has_wildcard(&suspicion->plan)) {
            name_held_threads(&work, &suspicion->plan, &trace);
            again = true;
        }
    }
    return !work.failed && explain(bench, &suspicion->plan, &trace, &suspicion->failure,
                                   &suspicion->finding, &suspicion->race, err);
}

bool confirm_refuse_plain_failure(const struct subject *subject, const struct workspace *workspace,
                                  uint64_t timeout_ns, const atomic_bool *cancel,
                                  const struct failure *failure, struct error *err)
{
    const struct target *target = subject->target;
    uint64_t deadline_ns = os_now_ns() + PLAIN_RUNS_NS;
    if (target->client)
        return fail(err, "%s and its client fail with no slowdown at all: %s",
                    target->argv.items[0], failure->summary);
    for (int i = 0; i < PLAIN_RUNS && (i == 0 || os_now_ns() < deadline_ns); i++) {
        AUTO_FREE char *complaint = NULL;
        int status;
        if (!shell_run_plainly(subject, workspace, timeout_ns, cancel, &status, &complaint, err))
            return false;
        if (status < 0 || (target->ok_exit[status] && !complaint))
            return true;
    }
    const char *missing = strstr(failure->summary, "error while loading shared libraries: ");
    if (missing)
        return fail(err, "%s: %s", target->argv.items[0], missing);
    if (failure->kind == FAILURE_CHECK)
        return fail(err, "plain runs of %s fail too: %s", target->argv.items[0], failure->summary);
    return fail(err,
                "%s fails on plain runs too (%s); if that status is a pass, list it with --ok-exit",
                target->argv.items[0], failure->summary);
}

static bool measure_replays(const struct bench *fresh, struct suspicion *suspicion,
                            struct error *err)
{
    struct finding *finding = &suspicion->finding;
    AUTO(failure_free) struct failure failure = { 0 };
    uint64_t deadline_ns = os_now_ns() + REPLAYING_NS;
    while (finding->tried < REPLAYS && (!finding->tried || os_now_ns() < deadline_ns)) {
        if (!trial_run(fresh, &suspicion->plan, 0, &failure, err))
            return false;
        if (fresh->engine->end == BATCH_CANCELLED)
            break;
        finding->tried++;
        finding->reproduced +=
            failure_counts(&failure) && failure.signature == suspicion->failure.signature;
    }
    return true;
}

void confirm_name_finding(struct finding *finding, const struct target *target)
{
    uint64_t hash = mix_text(finding->signature, basename(target->path));
    /* Which side of a race was held, and at which line, is an accident of the search. */
    AUTO(map_free) struct map functions = { 0 };
    VEC_EACH(slowdown, &finding->slowdowns) {
        *map_slot(&functions, diagnose_hash_function(&slowdown->held.stack) | 1) = true;
        if (slowdown->was_overtaken)
            *map_slot(&functions, diagnose_hash_function(&slowdown->overtaken_by.stack) | 1) = true;
    }
    MAP_EACH(entry, &functions)
        hash += mix64(entry->key);
    (void)snprintf(finding->id, sizeof finding->id, "%08x", (uint32_t)mix64(hash));
}

void confirm_assemble_schedule(struct schedule *to, const struct subject *subject,
                               const struct setting *setting, const struct plan *plan)
{
    AUTO(module_table_free) module_table names;
    catalog_copy_names(subject->catalog, &names);
    schedule_assemble(to, &names, setting, plan);
    landmark_label_sites(subject->catalog, to);
}

static void assemble(const struct bench *bench, struct suspicion *suspicion)
{
    const struct subject *subject = bench->engine->subject;
    struct finding *finding = &suspicion->finding;
    struct failure *failure = &suspicion->failure;
    confirm_assemble_schedule(&finding->schedule, subject, bench->setting, &suspicion->plan);
    target_copy(&finding->target, subject->target);
    if (failure->is_timeout)
        finding->target.timeout_ns = bench->timeout_ns;
    finding->kind = failure->kind;
    finding->signature = failure->signature;
    finding->summary = must_strdup(failure->summary);
    VEC_ASSIGN(&finding->threads, &failure->threads);
    failure->threads.len = 0;
    confirm_name_finding(finding, subject->target);
}

bool confirm_complete(const struct bench *bench, struct suspicion *suspicion,
                      enum confirmation *outcome, struct error *err)
{
    const struct failure *failure = &suspicion->failure;
    bool may_be_normal = failure->kind == FAILURE_EXIT || failure->kind == FAILURE_CHECK;
    if (may_be_normal && !suspicion->plan.slowdowns.len &&
        !confirm_refuse_plain_failure(bench->engine->subject, &bench->engine->workspace,
                                      bench->timeout_ns, bench->engine->cancel, failure, err))
        return false;
    AUTO(engine_cleanup) struct engine *engine = fresh_engine(bench, err);
    struct bench fresh = with_engine(bench, engine);
    if (!engine || !measure_replays(&fresh, suspicion, err))
        return false;
    struct finding *finding = &suspicion->finding;
    /* The target does not repeat itself, so the plan to keep is the one that was seen to work. */
    if (!finding->reproduced && suspicion->is_confirmed) {
        plan_copy(&suspicion->plan, &suspicion->confirmed);
        finding->tried++;
        finding->reproduced++;
    }
    *outcome = finding->reproduced ? CONFIRMED
               : finding->tried    ? NOT_CONFIRMED
                                   : CONFIRMATION_CANCELLED;
    assemble(bench, suspicion);
    return true;
}
