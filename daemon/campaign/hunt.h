/* What the workers of one campaign share. `lock` guards all that can change. */
#pragma once

#include <pthread.h>

#include "daemon/campaign/campaign.h"
#include "daemon/campaign/engine.h"
#include "daemon/campaign/tried.h"
#include "schedules/search.h"

/* A finding so far, as far as telling duplicates takes. */
struct known_bug {
    uint64_t signature;
    struct map race;
};

struct hunt {
    struct subject subject;
    const struct campaign_options *options;
    const struct campaign_listener *listener;
    atomic_bool is_over;
    struct schedule labelled; /* the watcher's own: only labels, by the catalog's site ids */

    pthread_mutex_t lock;
    pthread_cond_t changed; /* for the workers */
    pthread_cond_t ended;   /* for the thread that watches them */
    struct search *search;
    struct tried tried;
    struct setting setting;
    struct campaign_progress progress;
    uint64_t runs_begun;
    uint32_t busy_workers; /* with jobs that the search has not heard back from */
    enum restart restart;  /* the fastest that is trusted */
    bool knows_deaths, has_refused_host, has_run_foreign, has_crossed_mounts;
    bool has_baseline, needs_one_worker, is_paused;
    uint64_t watchdog_ns, timeout_ns; /* after which a run is analysed, and counts as hung */
    bool failed;
    struct error error;

    /* One failure is looked into at a time; this guards what follows. */
    pthread_mutex_t triage_lock;
    VEC(struct known_bug) bugs;
    struct map triaged;
    uint64_t triage_ns;
    bool has_reported; /* a finding that is not ignored */
};

static inline double hunt_seconds(const struct hunt *hunt)
{
    return (double)(os_now_ns() - hunt->options->started_ns) / 1e9;
}

/* With the lock held. Whether the other workers wait while a failure is looked into, as it will
 * probably end the search. */
static inline bool hunt_pauses_for_failures(const struct hunt *hunt)
{
    return !hunt->options->keep_going && !hunt->progress.ignored;
}

/* Takes the lock for a worker, which is in a hurry. */
void hunt_lock(struct hunt *hunt);

/* These take the lock. */
void hunt_end(struct hunt *hunt);
void hunt_fail(struct hunt *hunt, enum loss loss, const struct error *err);
PRINTF_LIKE(2) void hunt_note(struct hunt *hunt, const char *format, ...);
/* Goes over to a slower way of restarting, and says why. */
void hunt_distrust(struct hunt *hunt, enum restart slower, const char *why);
