#include "daemon/live/live_search.h"

#include "daemon/campaign/checkpoint.h"
#include "daemon/campaign/chronicle.h"
#include "daemon/campaign/known.h"
#include "daemon/live/live_finding.h"
#include "daemon/live/live_run.h"
#include "daemon/live/lookout.h"
#include "daemon/live/scout.h"

#define PROGRESS_NS 100000000
#define MIN_TIMEOUT_NS 1000000000
#define SLOW_FIRST_RUN_NS 15000000000
#define TIMEOUT_FACTOR 20
#define TRIES_OF_A_FAILING_PLAN 3
#define RANDOM_TURN 4           /* while there are aims, one run in this many is random */
#define SAMPLED_TURN 8          /* and one random run in this many is sampled, */
#define UNSAMPLED_NS 1000000000 /* once loading the BPF program is a small part of the search */
#define GOOD_RATE 0.9
#define IMPROVING_NS 3000000000
#define FREE_SCOUTING_NS 500000000 /* and then half of the time */
/* How long a server keeps one set of slowdowns. */
#define EPOCH_NS 30000000
#define LONGEST_EPOCH_NS 150000000
#define RESTART_PAUSE_US 200000
#define MAX_FAILED_STARTS 400 /* long enough for a port to leave TIME_WAIT */

struct live_search {
    struct subject subject;
    const struct campaign_options *options;
    const struct campaign_listener *listener;
    struct campaign_progress *progress;
    struct live_engine engine;
    struct setting setting;
    struct scout scout;
    struct blocks blocks;
    struct lookout lookout;
    struct plan plan;
    struct live_outcome outcome;
    struct map signatures;
    struct map notes;
    uint64_t deadline_ns, timeout_ns, reported_ns, scouting_ns;
    uint64_t epoch_ns; /* when a server's plan came into force */
    uint64_t orders, random_runs;
    size_t addresses_told;
    bool is_over;
};

static void search_cleanup(struct live_search *search)
{
    scout_close(&search->scout);
    live_engine_close(&search->engine);
    setting_free(&search->setting);
    lookout_free(&search->lookout);
    blocks_free(&search->blocks);
    plan_free(&search->plan);
    live_outcome_free(&search->outcome);
    map_free(&search->signatures);
    map_free(&search->notes);
    subject_close(&search->subject);
}

static void note_once(struct live_search *search, const char *text)
{
    if (*text && !(*map_slot(&search->notes, mix_text(0, text) | 1))++)
        search->listener->on_note(search->listener->context, text);
}

static void update_progress(struct live_search *search)
{
    struct campaign_progress *progress = search->progress;
    const struct knowledge *knowledge =
        search->scout.search ? search_knowledge(search->scout.search) : NULL;
    uint64_t now_ns = os_now_ns();
    progress->seconds = (double)(now_ns - search->options->started_ns) / 1e9;
    progress->blocks = search->blocks.known.len;
    progress->pairs = knowledge ? knowledge->pairs : 0;
    note_once(search, search->engine.refusal.text);
    chronicle_add_progress(search->listener->coverage, progress, progress->seconds);
    if (checkpoint_is_due(search->options->checkpoint, search->listener))
        checkpoint_begin_save(search->options->checkpoint, progress);
    if (now_ns - search->reported_ns >= PROGRESS_NS) {
        search->reported_ns = now_ns;
        search->listener->on_progress(search->listener->context, progress);
    }
}

static bool has_budget(const struct live_search *search)
{
    return !search->is_over && !atomic_load(search->listener->stop) &&
           (!search->deadline_ns || os_now_ns() < search->deadline_ns) &&
           (!search->options->runs || search->progress->runs < search->options->runs);
}

static void propose_for_server(struct live_search *search)
{
    blocks_propose(&search->blocks, PACE_SERVED, search->subject.target->max_stall_ns,
                   &search->plan);
    search->epoch_ns = os_now_ns();
}

static bool on_tick(void *context, const struct live_run *run)
{
    struct live_search *search = context;
    update_progress(search);
    if (!run->order->timeout_ns && run->order->pace != PACE_SERVED &&
        run->outcome->clock_ns > SLOW_FIRST_RUN_NS)
        note_once(
            search,
            "the first run has not ended yet; if it should have, --timeout makes that a finding");
    if (run->order->pace != PACE_SERVED || !run->outcome->has_listened)
        return false;
    for (; search->addresses_told < run->addresses.len; search->addresses_told++) {
        AUTO_FREE char *text = must_format(
            "listening on %s; send it traffic while racefuzz slows its threads at random",
            run->addresses.items[search->addresses_told]);
        note_once(search, text);
    }
    /* A failure that follows a hold should find it still in force. */
    if (os_now_ns() - search->epoch_ns <
        (run->supervisor.commons.live->holding ? LONGEST_EPOCH_NS : EPOCH_NS))
        return false;
    propose_for_server(search);
    return true;
}

static struct live_order order_for(struct live_search *search, const struct plan *plan,
                                   enum pace pace)
{
    return (struct live_order){ .plan = plan,
                                .setting = &search->setting,
                                .pace = pace,
                                .timeout_ns = search->timeout_ns,
                                .deadline_ns = search->deadline_ns,
                                .blocks = plan == &search->plan ? &search->blocks : NULL,
                                .explains = true,
                                .on_tick = on_tick,
                                .context = search };
}

/* `is_promising`: its plan failed on the serial engine. */
static struct live_order next_order(struct live_search *search, bool *is_promising)
{
    enum failure_kind failed_by = FAILURE_NONE;
    uint64_t began_ns = os_now_ns();
    bool may_aim =
        ++search->orders % RANDOM_TURN &&
        search->scouting_ns < FREE_SCOUTING_NS + (began_ns - search->options->started_ns) / 2;
    const struct plan *aimed = may_aim ? scout_next(&search->scout, &failed_by) : NULL;
    search->scouting_ns += os_now_ns() - began_ns;
    enum pace pace = aimed || mix_below(&search->blocks.random, 2) ? PACE_TURNS : PACE_FREE;
    if (!aimed)
        blocks_propose(&search->blocks, pace, search->subject.target->max_stall_ns, &search->plan);
    struct live_order order = order_for(search, aimed ?: &search->plan, pace);
    order.is_endless = failed_by == FAILURE_HANG;
    *is_promising = failed_by != FAILURE_NONE;
    return order;
}

/* A failure that came by luck replays badly, so look a little longer for a plan that forces it. */
static bool improve(struct live_search *search, struct finding *best, struct error *err)
{
    uint64_t deadline_ns = os_now_ns() + IMPROVING_NS;
    while (finding_replay_rate(best) < GOOD_RATE && os_now_ns() < deadline_ns &&
           !atomic_load(search->listener->stop)) {
        AUTO(finding_free)
        struct finding other = { .first_run = best->first_run,
                                 .first_seconds = best->first_seconds };
        const struct failure *failure = &search->outcome.failure;
        bool is_promising, is_real;
        struct live_order order = next_order(search, &is_promising);
        order.deadline_ns = deadline_ns;
        if (!live_engine_run(&search->engine, &order, &search->outcome, err))
            return false;
        if (!failure_counts(failure) || failure->signature != best->signature)
            continue;
        if (!live_finding_make(&search->engine, &order, &search->blocks, &search->outcome, &other,
                               &is_real, err))
            return false;
        if (finding_replay_rate(&other) > finding_replay_rate(best)) {
            struct finding worse = *best;
            *best = other;
            other = worse;
        }
    }
    return true;
}

static bool report(struct live_search *search, const struct live_order *order, struct error *err)
{
    struct campaign_progress *progress = search->progress;
    AUTO(finding_free)
    struct finding finding = { .first_run = progress->runs, .first_seconds = progress->seconds };
    uint64_t signature = search->outcome.failure.signature | 1;
    bool is_real;
    if (map_get(&search->signatures, signature))
        return true;
    if (!live_finding_make(&search->engine, order, &search->blocks, &search->outcome, &finding,
                           &is_real, err))
        return false;
    if (!is_real) {
        progress->unconfirmed++;
        search->timeout_ns = MIN(2 * search->timeout_ns, LIVE_SURE_TIMEOUT_NS);
        return true;
    }
    if (order->pace != PACE_SERVED && !improve(search, &finding, err))
        return false;
    AUTO(recognition_free)
    struct recognition recognition = known_recognise(search->options->known, &finding);
    *map_slot(&search->signatures, signature) = true;
    search->is_over = recognition_is_news(&recognition) && !search->options->keep_going;
    return recognition_announce(&recognition, &finding, search->listener, progress, err);
}

static bool run_and_sample(struct live_search *search, struct live_order order, struct error *err)
{
    bool is_due = order.blocks && os_now_ns() - search->options->started_ns > UNSAMPLED_NS &&
                  search->random_runs++ % SAMPLED_TURN == 0;
    if (is_due || order.pace == PACE_SERVED)
        order.observer = lookout_begin(&search->lookout, order.blocks);
    bool ok = live_engine_run(&search->engine, &order, &search->outcome, err);
    lookout_end(&search->lookout, NULL);
    return ok;
}

static bool run_and_count(struct live_search *search, const struct live_order *order,
                          struct error *err)
{
    struct campaign_progress *progress = search->progress;
    const struct live_outcome *outcome = &search->outcome;
    search->addresses_told = 0;
    if (!run_and_sample(search, *order, err))
        return false;
    progress->runs += outcome->end == LIVE_ENDED || order->pace == PACE_SERVED;
    progress->threads = MAX(progress->threads, outcome->threads);
    /* A server that nobody called has not been tested. */
    progress->concurrent |= order->pace == PACE_SERVED && outcome->has_listened
                                ? outcome->holds_begun > 0
                                : outcome->is_concurrent;
    progress->over_stall += outcome->failure.is_over_stall;
    update_progress(search);
    return true;
}

static bool try_order(struct live_search *search, const struct live_order *order, struct error *err)
{
    return run_and_count(search, order, err) &&
           (!failure_counts(&search->outcome.failure) || report(search, order, err));
}

static bool serve(struct live_search *search, struct error *err)
{
    for (uint32_t failed_starts = 0; has_budget(search);) {
        struct live_order order = order_for(search, &search->plan, PACE_SERVED);
        const struct failure *failure = &search->outcome.failure;
        propose_for_server(search);
        if (!run_and_count(search, &order, err))
            return false;
        if (search->outcome.has_listened || search->outcome.end == LIVE_CANCELLED) {
            failed_starts = 0;
            if (failure_counts(failure) && !report(search, &order, err))
                return false;
            continue;
        }
        AUTO_FREE char *text = must_format("the server ended before it listened (%s)",
                                           failure->summary ?: "it passed");
        if (++failed_starts == MAX_FAILED_STARTS)
            return fail(err, "%s, %d times in a row", text, MAX_FAILED_STARTS);
        note_once(search, text);
        usleep(RESTART_PAUSE_US);
    }
    return true;
}

/* Tells how long a run takes, which children are meant to crash, and whether this is a server. */
static bool run_first(struct live_search *search, bool may_serve, bool *is_server,
                      struct error *err)
{
    const struct live_outcome *outcome = &search->outcome;
    struct live_order order = order_for(search, &search->plan, may_serve ? PACE_SERVED : PACE_FREE);
    order.survives = !may_serve;
    /* Even this run may meet the race and hang. Its analysis has shown how long it should take. */
    if (!order.timeout_ns && search->scout.engine)
        order.timeout_ns =
            MIN_TIMEOUT_NS + 2 * (search->scout.trace.duration_ns + search->scouting_ns);
    order.ends_if_idle = !may_serve;
    if (!run_and_count(search, &order, err))
        return false;
    *is_server = outcome->end == LIVE_IDLE || (may_serve && outcome->has_listened);
    search->progress->concurrent &= outcome->end != LIVE_IDLE;
    if (outcome->failure.kind == FAILURE_NONE)
        VEC_ASSIGN(&search->setting.deaths, &outcome->deaths);
    uint64_t usual_ns = MAX(MIN_TIMEOUT_NS, TIMEOUT_FACTOR * outcome->clock_ns);
    if (!search->timeout_ns && !*is_server)
        order.timeout_ns = search->timeout_ns =
            outcome->failure.is_timeout ? order.timeout_ns : usual_ns;
    return !failure_counts(&outcome->failure) || report(search, &order, err);
}

static bool try_next(struct live_search *search, struct error *err)
{
    bool is_promising;
    struct live_order order = next_order(search, &is_promising);
    for (int i = 0; i < (is_promising ? TRIES_OF_A_FAILING_PLAN : 1) && has_budget(search); i++)
        if (!try_order(search, &order, err))
            return false;
    return true;
}

static bool conduct(struct live_search *search, struct error *err)
{
    enum loss loss = search->progress->loss;
    enum failure_kind failed_by;
    bool is_server;
    if (loss == LOSS_NONE) {
        scout_open(&search->scout, &search->subject, &search->setting, search->listener->stop);
        scout_next(&search->scout, &failed_by);
        search->scouting_ns = os_now_ns() - search->options->started_ns;
        loss = search->scout.loss;
        if (search->scout.breaks_overlay)
            return fail(err, "%s", search->scout.error.text);
    }
    if (!run_first(search, loss == LOSS_TO_OUTSIDE && !search->subject.target->client, &is_server,
                   err))
        return false;
    search->progress->has_served = is_server;
    if (is_server)
        return serve(search, err);
    while (search->progress->concurrent && has_budget(search))
        if (!try_next(search, err))
            return false;
    return true;
}

bool live_search_run(const struct target *target, const struct campaign_options *options,
                     const struct campaign_listener *listener, struct campaign_progress *progress,
                     struct error *err)
{
    *progress = (struct campaign_progress){ .is_live = true,
                                            .loss = progress->loss,
                                            .findings = progress->findings,
                                            .ignored = progress->ignored,
                                            .workers = 1,
                                            .restart = restart_name(RESTART_EXEC) };
    AUTO(search_cleanup)
    struct live_search search = {
        .options = options,
        .listener = listener,
        .progress = progress,
        .setting = campaign_first_setting(options->seed),
        .blocks.random = mix64(campaign_search_seed(options)) + mix64(options->shard),
        .deadline_ns =
            options->time_ns ? options->started_ns + MIN(options->time_ns, UINT64_MAX / 2) : 0,
        .timeout_ns = target->timeout_ns,
        .reported_ns = os_now_ns(),
    };
    bool ok = subject_open(&search.subject, target, NULL, err) &&
              live_engine_open(&search.engine, &search.subject, listener->stop, err) &&
              conduct(&search, err);
    progress->seconds = (double)(os_now_ns() - options->started_ns) / 1e9;
    return ok;
}
