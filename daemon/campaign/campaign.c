#include "daemon/campaign/campaign.h"

#include <malloc.h>
#include <sched.h>
#include <stdio.h>

#include "daemon/campaign/checkpoint.h"
#include "daemon/campaign/seeds.h"
#include "daemon/campaign/worker.h"

#define TICK_NS 1000
#define FIRST_TIME_LIMIT_NS 3600000000000
#define NO_TIMEOUT_NS (UINT64_MAX / 16)
#define DAY_S 86400
#define PROGRESS_NS 100000000
#define POLL_NS 20000000
#define KEPT_MEMORY (128 << 20)
#define SLOW_FIRST_RUN_S 15

typedef VEC(pthread_t) thread_list;

static void hunt_cleanup(struct hunt *hunt)
{
    search_free(hunt->search);
    setting_free(&hunt->setting);
    VEC_EACH(bug, &hunt->bugs)
        map_free(&bug->race);
    VEC_FREE(&hunt->bugs);
    map_free(&hunt->triaged);
    tried_close(&hunt->tried);
    schedule_free(&hunt->labelled);
    subject_close(&hunt->subject);
}

static void *run_first_worker(void *hunt)
{
    worker_run(hunt, true);
    return NULL;
}

static void *run_other_worker(void *hunt)
{
    worker_run(hunt, false);
    return NULL;
}

/* With the lock held, like the rest down to watch(). */
static void start_worker(struct hunt *hunt, thread_list *threads)
{
    pthread_t thread;
    int error =
        pthread_create(&thread, NULL, threads->len ? run_other_worker : run_first_worker, hunt);
    if (!error) {
        VEC_PUSH(threads, thread);
    } else if (!hunt->failed) {
        hunt->failed = true;
        hunt->is_over = true;
        error_set(&hunt->error, "starting a worker: %s", strerror(error));
    }
}

static void update_progress(struct hunt *hunt, size_t workers)
{
    bool is_over;
    const char *proof = search_proof(hunt->search, &is_over);
    hunt->progress.seconds = hunt_seconds(hunt);
    hunt->progress.workers = hunt->needs_one_worker ? 1 : (uint32_t)workers;
    (void)snprintf(hunt->progress.proof, sizeof hunt->progress.proof, "%s",
                   proof && !hunt->progress.findings ? proof : "");
}

static void sleep_until(struct hunt *hunt, uint64_t time_ns)
{
    struct timespec when = { (time_t)(time_ns / 1000000000), (long)(time_ns % 1000000000) };
    pthread_cond_clockwait(&hunt->ended, &hunt->lock, CLOCK_MONOTONIC, &when);
}

/* Lets go of the lock meanwhile. */
static void set_plans_to_save(struct hunt *hunt)
{
    AUTO(schedule_list_free) schedule_list kept = { 0 };
    AUTO_VEC tried_list tried = { 0 };
    seeds_keep(hunt, &kept);
    VEC_ASSIGN(&tried, &hunt->tried.digests);
    /* Labels can take longer than a search that stops at its finding, and someone is waiting. */
    bool has_time = hunt->options->keep_going || !hunt->progress.findings;
    pthread_mutex_unlock(&hunt->lock);
    if (has_time)
        seeds_label(hunt, &kept);
    checkpoint_wait(hunt->options->checkpoint);
    checkpoint_set_plans(hunt->options->checkpoint, &kept, &tried);
    pthread_mutex_lock(&hunt->lock);
}

static void watch(struct hunt *hunt, thread_list *threads)
{
    const struct campaign_options *options = hunt->options;
    const struct campaign_listener *listener = hunt->listener;
    uint64_t deadline_ns =
        options->time_ns ? options->started_ns + MIN(options->time_ns, NO_TIMEOUT_NS) : UINT64_MAX;
    uint64_t report_ns = os_now_ns() + PROGRESS_NS;
    bool has_warned = false;
    start_worker(hunt, threads);
    for (uint64_t now;
         !hunt->is_over && (now = os_now_ns()) < deadline_ns && !atomic_load(listener->stop);) {
        while (hunt->has_baseline && hunt->progress.concurrent && !hunt->needs_one_worker &&
               !hunt->is_paused && !hunt->is_over && threads->len < options->workers)
            start_worker(hunt, threads);
        if (now >= report_ns) {
            report_ns = now + PROGRESS_NS;
            update_progress(hunt, threads->len);
            listener->on_progress(listener->context, &hunt->progress);
        }
        if (hunt->progress.concurrent && checkpoint_is_due(options->checkpoint, listener)) {
            set_plans_to_save(hunt);
            checkpoint_begin_save(options->checkpoint, &hunt->progress);
        }
        if (!hunt->has_baseline && !has_warned &&
            (has_warned = hunt_seconds(hunt) > SLOW_FIRST_RUN_S))
            listener->on_note(listener->context, "the first run has not ended yet; if it should "
                                                 "have, --timeout makes that a finding");
        sleep_until(hunt, MIN(deadline_ns, now + POLL_NS));
    }
}

uint32_t campaign_allowed_cpus(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
    return errno == EINVAL ? CPU_SETSIZE : 1; /* EINVAL: the machine has more than a set holds */
}

struct setting campaign_first_setting(uint64_t seed)
{
    /* The date is today's, for programs that check certificates, and yet a seed repeats. */
    return (struct setting){ .seed = seed,
                             .epoch_s = (uint64_t)time(NULL) / DAY_S * DAY_S,
                             .tick_ns = TICK_NS,
                             .time_limit_ns = FIRST_TIME_LIMIT_NS,
                             .cpu_features = subject_cpu_features() };
}

uint64_t campaign_search_seed(const struct campaign_options *options)
{
    uint64_t round = options->checkpoint ? checkpoint_record(options->checkpoint)->rounds : 0;
    return round ? mix_in(options->seed, round) : options->seed;
}

static bool was_tried(void *hunt, const struct plan *plan)
{
    return tried_skips(&((struct hunt *)hunt)->tried, plan);
}

bool campaign_run(const struct target *target, const struct campaign_options *options,
                  const struct campaign_listener *listener, struct campaign_progress *result,
                  struct error *err)
{
    AUTO(hunt_cleanup)
    struct hunt hunt = {
        .options = options,
        .listener = listener,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .ended = PTHREAD_COND_INITIALIZER,
        .triage_lock = PTHREAD_MUTEX_INITIALIZER,
        .setting = campaign_first_setting(options->seed),
        .timeout_ns = target->timeout_ns ? MIN(target->timeout_ns, NO_TIMEOUT_NS) : NO_TIMEOUT_NS,
        /* What it prepares is for one run at a time. */
        .needs_one_worker = target->setup,
    };
    const struct search_record *record =
        options->checkpoint ? checkpoint_record(options->checkpoint) : &(struct search_record){ 0 };
    tried_open(&hunt.tried, record->tried.items, record->tried.len, record->rounds);
    hunt.search = search_new(&(struct search_options){ .seed = campaign_search_seed(options),
                                                       .max_stall_ns = target->max_stall_ns,
                                                       .max_preemptions = options->max_preemptions,
                                                       .strategy = options->strategy,
                                                       .shard = options->shard,
                                                       .shards = options->shards,
                                                       .stays_near = options->stays_near_seeds });
    search_skip_earlier(hunt.search, (struct memory_of_plans){ was_tried, &hunt });
    AUTO_VEC thread_list threads = { 0 };
    /* Each analysis wants megabytes again, and fresh pages cost more than the work done in them. */
    mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY / 4);
    mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY);
    if (!subject_open(&hunt.subject, target, NULL, err))
        return false;
    pthread_mutex_lock(&hunt.lock);
    watch(&hunt, &threads);
    pthread_mutex_unlock(&hunt.lock);
    hunt_end(&hunt);
    VEC_EACH(thread, &threads)
        pthread_join(*thread, NULL);
    pthread_mutex_lock(&hunt.lock);
    if (options->checkpoint)
        set_plans_to_save(&hunt);
    update_progress(&hunt, threads.len);
    pthread_mutex_unlock(&hunt.lock);
    *result = hunt.progress;
    *err = hunt.error;
    return !hunt.failed;
}
