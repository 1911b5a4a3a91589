/* A campaign searches one target: workers run schedules until the budget ends, and each failure is
 * confirmed in fresh processes, minimised and explained before anyone hears of it. */
#pragma once

#include <stdatomic.h>

#include "schedules/finding.h"

struct checkpoint;
struct known;

struct campaign_options {
    uint32_t workers;
    uint64_t seed;
    uint64_t time_ns, runs; /* 0: no limit */
    bool keep_going;
    const char *strategy; /* one of strategy_name(), or NULL for all */
    const char *engine;   /* "serial", "live", or NULL for the one that suits */
    uint32_t max_preemptions;
    uint32_t shard, shards;     /* which part of the search, from 1, and of how many; or both 0 */
    bool stays_near_seeds;      /* most runs vary the seeds, or aim at code close to theirs */
    const schedule_list *seeds; /* kept by an earlier search of this target */
    uint64_t started_ns;        /* os_now_ns() at racefuzz's own start */
    const string_list *told;    /* ids of findings that count as ignored too, or NULL */
    /* resume_search() sets these. */
    struct checkpoint *checkpoint;
    struct known *known;
};

/* Why the serial engine could not go on, where the live engine can. */
enum loss { LOSS_NONE, LOSS_OF_CONTROL, LOSS_TO_OUTSIDE };

struct campaign_progress {
    bool is_live, has_served; /* on the live engine; under outside traffic */
    enum loss loss;
    uint64_t blocks; /* that the live engine has seen execute */
    uint64_t runs;
    double seconds;
    uint32_t findings;
    uint32_t ignored; /* findings that were met, and are not among those */
    uint32_t workers;
    uint32_t threads;        /* the most that one run created, the first included */
    bool concurrent;         /* a whole run had a second thread or a timer: something was tested */
    const char *restart;     /* "rewind", "fork" or "exec"; NULL before the first run */
    uint64_t pairs;          /* conflicting pairs of sites known */
    uint64_t pairs_reversed; /* of those, seen in both orders */
    double last_new_seconds; /* when either count last grew */
    uint64_t unconfirmed;    /* failures that did not happen again in a fresh process */
    uint64_t over_stall;     /* failures set aside because a thread was held past --max-stall */
    uint64_t analysis_runs, search_runs;     /* in relocated code, and in the original */
    double analysis_seconds, search_seconds; /* summed over the workers */
    char proof[256];                         /* what a systematic search has shown, or empty */
    uint64_t earlier_runs; /* by the searches of this build that this one resumes */
    double earlier_seconds;
    bool is_exhausted; /* it ended early, with nothing left to try */
};

/* Called on any thread, but never two at once. */
struct campaign_listener {
    void *context;
    /* The finding is lent. Returning false ends the campaign with that error. */
    bool (*on_finding)(void *context, const struct finding *finding, struct error *err);
    /* Optional. Instead of on_finding(), once for each ignored one. `reason` may be empty. */
    void (*on_ignored)(void *context, const struct finding *finding, const char *reason);
    /* About ten times a second. */
    void (*on_progress)(void *context, const struct campaign_progress *progress);
    /* One line that the user should see. It may quote the target. */
    void (*on_note)(void *context, const char *text);
    /* Set, from a signal handler for instance, to end the campaign soon and cleanly. */
    const atomic_bool *stop;
    coverage_history *coverage; /* the search adds to it, never during a call; may be NULL */
};

/* False is a set-up error. `result` is filled in either way. */
MUST_USE bool campaign_run(const struct target *target, const struct campaign_options *options,
                           const struct campaign_listener *listener,
                           struct campaign_progress *result, struct error *err);
/* The seed of the search's own choices: another each time that it is resumed. */
uint64_t campaign_search_seed(const struct campaign_options *options);
uint32_t campaign_allowed_cpus(void);
/* What a search's schedules start from. */
struct setting campaign_first_setting(uint64_t seed);
