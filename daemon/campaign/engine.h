/* The serial engine, from outside: give it a batch of plans and it runs them, getting back to the
 * start by the fastest way that it is allowed and that is sound. After a batch the last run's
 * process is still there to be looked at. An engine belongs to the thread that made it. */
#pragma once

#include "daemon/campaign/subject.h"
#include "daemon/campaign/workspace.h"
#include "daemon/trace/guest.h"
#include "daemon/trace/ticker.h"
#include "schedules/walk.h"

enum restart { RESTART_REWIND, RESTART_FORK, RESTART_EXEC };

struct order {
    const struct plan *plan;
    uint32_t flags;          /* enum rf_plan_flag */
    const struct walk *walk; /* in place of the plan's slowdowns, or NULL */
};

#define ORDER_ANALYSE (RF_PLAN_RELOCATED | RF_PLAN_RECORD)

struct batch {
    const struct setting *setting;
    const struct order *orders;
    size_t count;
    uint64_t timeout_ns; /* real time for each run */
    /* For RF_PLAN_MARKS. The thread is rf_bulk.threads[0]. */
    const struct point *marks;
    size_t mark_count;
    void (*on_mark)(void *context, size_t index);
    void *context;
    const struct step_sites *steps; /* for walks */
};

enum batch_end {
    BATCH_STOPPED,   /* after the last order, or one that the caller must look at */
    BATCH_TIMED_OUT, /* the run after the finished ones */
    BATCH_CANCELLED,
};

struct engine {
    const struct subject *subject;
    const atomic_bool *cancel;
    enum restart restart;
    struct workspace workspace;
    struct ticker ticker;
    struct guest guest;
    VEC(site_id) patched; /* for the plans so far */
    struct setting launched_with;
    uint64_t analysis_work;
    uint32_t last_flags;          /* enum rf_result_flag */
    struct error why_not_rewound; /* if the engine itself gave up on that; else empty */
    /* Of the last batch. */
    enum batch_end end;
    size_t finished;
    struct rf_result results[RF_MAX_BATCH];
    struct rf_ending ending;
};

MUST_USE struct engine *engine_new(const struct subject *subject, enum restart restart,
                                   const atomic_bool *cancel, struct error *err);
void engine_free(struct engine *engine);
void engine_cleanup(struct engine **engine);
/* The next run is in a freshly exec'd process. */
void engine_discard_process(struct engine *engine);

/* Runs at least one of the orders, unless that times out or is cancelled. */
MUST_USE bool engine_run(struct engine *engine, const struct batch *batch, struct error *err);

/* The parts of engine_run(), for a caller that serves and resumes the guest itself. */
MUST_USE bool engine_begin(struct engine *engine, const struct batch *batch, struct error *err);
MUST_USE bool engine_attend(struct engine *engine, const struct batch *batch,
                            enum guest_event event, struct error *err);
/* After GUEST_BATCH_DONE. */
MUST_USE bool engine_collect(struct engine *engine, const struct batch *batch, struct error *err);
/* True if the batch must be run again, now in an overlay. */
bool engine_isolate_if_asked(struct engine *engine);

static inline const struct rf_result *engine_last_result(const struct engine *engine)
{
    return &engine->results[engine->finished - 1];
}

const char *restart_name(enum restart restart);
