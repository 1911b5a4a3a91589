/* The live engine, from outside: it runs one plan in a freshly exec'd process, on real kernel
 * threads with real delays, and says whether and how that failed. */
#pragma once

#include "daemon/campaign/diagnose.h"
#include "daemon/live/blocks.h"
#include "daemon/live/fence.h"
#include "daemon/live/supervisor.h"

struct live_run;

struct live_engine {
    const struct subject *subject;
    const atomic_bool *cancel;
    struct workspace workspace;
    fence_program fence; /* built for the first run */
    bool fence_watches_files;
    struct error refusal; /* the latest thing that the fence refused, or empty */
};

struct live_order {
    const struct plan *plan;
    const struct setting *setting;
    enum pace pace;
    uint64_t timeout_ns;        /* 0: none. Delays do not count, nor does waiting for a processor */
    uint64_t deadline_ns;       /* 0, or when the run is cancelled */
    struct blocks *blocks;      /* learns which blocks execute, or NULL */
    const site_list *witnesses; /* accesses to watch for who overtakes a hold, or NULL */
    bool survives;              /* a child's crash is noted, and the run goes on */
    bool ends_if_idle;          /* on a listening socket */
    bool is_endless; /* the serial engine has shown that this plan makes a thread spin for ever */
    bool explains;   /* a failure comes with all threads, the holds and the output */
    /* Called many times a second, on the run's own thread. It may change `plan` and return true. */
    bool (*on_tick)(void *context, const struct live_run *run);
    /* With `explains`: called on that thread after a failure, while all threads are stopped. */
    void (*on_failure)(void *context, const struct live_run *run);
    void *context;
    struct observer observer; /* hears of everything before the engine does; may be zero */
};

enum live_end { LIVE_GOING, LIVE_ENDED, LIVE_CANCELLED, LIVE_IDLE };

struct live_outcome {
    enum live_end end;
    struct failure failure;
    struct finding story; /* with `explains`: slowdowns, steps, output and the schedule's labels */
    VEC(thread_id) deaths;
    uint64_t clock_ns; /* what the timeout is compared with */
    uint32_t threads, holds_begun;
    bool is_concurrent, has_listened;
};

MUST_USE bool live_engine_open(struct live_engine *engine, const struct subject *subject,
                               const atomic_bool *cancel, struct error *err);
void live_engine_close(struct live_engine *engine);

/* `outcome` must be zeroed or in use. No process is left afterwards. */
MUST_USE bool live_engine_run(struct live_engine *engine, const struct live_order *order,
                              struct live_outcome *outcome, struct error *err);
/* The same, but a server that ends well is started again until the order's deadline. */
MUST_USE bool live_engine_try(struct live_engine *engine, const struct live_order *order,
                              struct live_outcome *outcome, struct error *err);
void live_outcome_free(struct live_outcome *outcome);
