/* The state of one live run, which live_run.c, pacing.c and verdict.c share. */
#pragma once

#include "daemon/live/live_engine.h"
#include "daemon/live/supervisor.h"

enum client_stage { CLIENT_AWAITED, CLIENT_RUNS, CLIENT_DONE, CLIENT_SERVER_TOLD };

/* Time as the program could use it, which a loaded machine does not stretch. */
struct pacing {
    uint64_t looked_ns;            /* real time */
    uint64_t cpu_ns, sleep_ns;     /* used by all threads; spent with none awake */
    uint64_t turn_ns, turn_cpu_ns; /* real and processor time when a thread last got its turn */
    uint64_t quiet_ns;             /* how long none has been awake */
    uint64_t stuck_since_ns;       /* real time, or 0 */
    uint64_t ended_stall_ns;       /* the longest of the threads that have ended */
    size_t last_busy;
};

struct listener {
    pid_t thread;
    int fd;
    uint32_t looks;
};

#define LISTENER_MAX_LOOKS 100

struct live_run {
    struct live_engine *engine;
    const struct live_order *order;
    struct live_outcome *outcome;
    struct supervisor supervisor;
    int streams[2];                /* standard output and error */
    VEC(struct live_code *) codes; /* of the latest execs, kept to name their sites */
    pid_t first_pid, client_pid;   /* 0 once they have ended */
    enum client_stage stage;
    uint64_t stage_ns; /* when it began */
    bool has_timer, was_ended_from_outside;
    struct pacing pacing;
    uint32_t first_sighting, sighted_before; /* when the plan before last, and the last, began */
    VEC(struct listener) listeners;          /* whose addresses are not known yet */
    string_list addresses;
};

static inline const struct target *live_run_target(const struct live_run *run)
{
    return run->engine->subject->target;
}

/* Starts the target, or with `command` its client. */
MUST_USE bool live_run_launch(struct live_run *run, const char *command, struct error *err);
/* The run as its supervisor's observer. */
MUST_USE bool live_run_notify(void *context, struct notice *notice, struct error *err);
