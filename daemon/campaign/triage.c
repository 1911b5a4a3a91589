#include "daemon/campaign/triage.h"

#include "daemon/campaign/fidelity.h"
#include "daemon/campaign/known.h"
#include "daemon/live/live_finding.h"

/* A failure at a known place may still come from another race. Finding out gets this much time
 * outright, and then this share of the search. */
#define FREE_TRIAGE_NS 500000000
#define TRIAGE_SHARE 10
#define MAX_TRIAGED 100000

static bool is_known_place(const struct hunt *hunt, uint64_t signature)
{
    VEC_EACH(bug, &hunt->bugs)
        if (bug->signature == signature)
            return true;
    return false;
}

/* The same failure, from a race on the same location or between the same functions. One that needs
 * no slowdown stands for every way of getting there. */
static bool merge_with_known_bug(struct hunt *hunt, const struct suspicion *suspicion)
{
    VEC_EACH(bug, &hunt->bugs) {
        bool is_same = !bug->race.len || !suspicion->race.len;
        MAP_EACH(entry, &suspicion->race)
            is_same |= map_get(&bug->race, entry->key);
        if (bug->signature != suspicion->failure.signature || !is_same)
            continue;
        MAP_EACH(entry, &suspicion->race)
            if (bug->race.len)
                *map_slot(&bug->race, entry->key) = true;
        return true;
    }
    return false;
}

static bool is_worth_a_look(struct hunt *hunt, const struct suspicion *suspicion)
{
    if (!is_known_place(hunt, suspicion->failure.signature))
        return true;
    if (hunt->triage_ns > FREE_TRIAGE_NS + (os_now_ns() - hunt->options->started_ns) / TRIAGE_SHARE)
        return false;
    uint64_t key = suspicion->failure.signature;
    VEC_EACH(slowdown, &suspicion->plan.slowdowns)
        key += mix64(slowdown->at.site);
    if (hunt->triaged.len > MAX_TRIAGED)
        map_clear(&hunt->triaged);
    return !(*map_slot(&hunt->triaged, key | 1))++;
}

static void count_unconfirmed(struct hunt *hunt, const struct failure *failure,
                              enum confirmation outcome)
{
    pthread_mutex_lock(&hunt->lock);
    hunt->progress.unconfirmed++;
    pthread_mutex_unlock(&hunt->lock);
    AUTO_FREE char *why =
        must_format("a failure (%s) did not happen again in a fresh process", failure->summary);
    if (outcome == NOT_CONFIRMED && !failure->is_timeout)
        hunt_distrust(hunt, RESTART_EXEC, why);
}

static bool announce(struct hunt *hunt, const struct bench *bench, struct suspicion *suspicion,
                     struct error *err)
{
    AUTO(recognition_free)
    struct recognition recognition = known_recognise(hunt->options->known, &suspicion->finding);
    bool is_news = recognition_is_news(&recognition);
    /* On real threads the program's ports are real, and so are any files that no overlay covers. */
    if (is_news && !hunt->needs_one_worker && !hunt->subject.target->client &&
        !hunt->subject.target->network_host)
        live_finding_give_opinion(&suspicion->finding, &hunt->subject, &suspicion->plan,
                                  hunt->listener->stop);
    bool is_artefact;
    if (!fidelity_judge(bench, &suspicion->finding, &is_artefact, err))
        return false;
    if (is_artefact) {
        hunt_fail(hunt, LOSS_OF_CONTROL, err);
        return false;
    }
    VEC_PUSH(&hunt->bugs, (struct known_bug){ suspicion->failure.signature, suspicion->race });
    suspicion->race = (struct map){ 0 };
    pthread_mutex_lock(&hunt->lock);
    bool heard = recognition_announce(&recognition, &suspicion->finding, hunt->listener,
                                      &hunt->progress, err);
    pthread_mutex_unlock(&hunt->lock);
    hunt->has_reported |= is_news;
    if (is_news && !hunt->options->keep_going)
        hunt_end(hunt);
    return heard;
}

static bool look_into(struct hunt *hunt, const struct bench *bench, struct suspicion *suspicion,
                      struct error *err)
{
    /* Telling a duplicate is quicker than confirming it. */
    bool may_be_known = is_known_place(hunt, suspicion->failure.signature);
    enum confirmation outcome = CONFIRMED;
    if (!may_be_known && !confirm_in_fresh_process(bench, suspicion, &outcome, err))
        return false;
    if (outcome == CONFIRMED) {
        if (!confirm_understand(bench, suspicion, err))
            return false;
        if (merge_with_known_bug(hunt, suspicion))
            return true;
        if (!confirm_complete(bench, suspicion, &outcome, err))
            return false;
    }
    if (outcome == CONFIRMED)
        return announce(hunt, bench, suspicion, err);
    count_unconfirmed(hunt, &suspicion->failure, outcome);
    return true;
}

static void set_paused(struct hunt *hunt, bool paused)
{
    pthread_mutex_lock(&hunt->lock);
    hunt->is_paused = paused && hunt_pauses_for_failures(hunt);
    pthread_cond_broadcast(&hunt->changed);
    pthread_mutex_unlock(&hunt->lock);
}

bool triage(struct hunt *hunt, const struct bench *bench, struct suspicion *suspicion, uint64_t run,
            struct error *err)
{
    suspicion->finding.first_run = run;
    suspicion->finding.first_seconds = hunt_seconds(hunt);
    pthread_mutex_lock(&hunt->triage_lock);
    bool ok = true;
    if ((hunt->options->keep_going || !hunt->has_reported) && is_worth_a_look(hunt, suspicion)) {
        uint64_t began_ns = os_now_ns();
        /* The end of the search's budget is no reason to drop what it has found. */
        bench->engine->cancel = hunt->listener->stop;
        set_paused(hunt, true);
        ok = look_into(hunt, bench, suspicion, err);
        bench->engine->cancel = &hunt->is_over;
        hunt->triage_ns += os_now_ns() - began_ns;
    }
    set_paused(hunt, false);
    pthread_mutex_unlock(&hunt->triage_lock);
    return ok;
}
