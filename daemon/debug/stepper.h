/* Runs one plan on the serial engine a stretch at a time. It stops only where a thread is between
 * two of its own instructions, and it never chooses which thread runs: a step lasts until that
 * thread has moved, however much the others do meanwhile. At a stop all threads are described in
 * rf_bulk.threads, the one that stopped first.
 *
 * A thread is moved to such a place by single-stepping it, which is called walking here. It is
 * never walked into the agent, which instead says when it comes out again. */
#pragma once

#include "daemon/campaign/engine.h"
#include "daemon/debug/traps.h"
#include "daemon/debug/watches.h"

enum halt_kind {
    HALT_NONE,
    HALT_START, /* the chosen program's first instruction */
    HALT_STEP,
    HALT_BREAKPOINT,
    HALT_WATCHPOINT,
    HALT_AWAITED,
    HALT_HELD,
    HALT_RELEASED,
    HALT_INTERRUPT,
    HALT_TIMEOUT,
    HALT_END, /* the engine has the result */
};

struct halt {
    enum halt_kind kind;
    struct debug_point watch;
    uint32_t slowdown;
};

typedef VEC(thread_id) thread_list;

struct motion {
    bool seeks_start, stops_at_holds;
    thread_id steps; /* or 0 */
    remote_addr from;
    remote_addr range_start, range_end; /* in which the step goes on */
    const struct points *points;        /* or NULL */
    remote_addr extra_breakpoint;       /* or 0 */
    const thread_list *awaited;         /* these stop as soon as they run again; or NULL */
};

struct shown_at {
    thread_id thread;
    remote_addr address;
};

struct stepper {
    struct engine *engine;
    struct order order;
    struct batch batch;
    /* Breakpoints are for the processes that run `program`, one of `also_shown`, or no tool. */
    const struct module *program;
    VEC(const struct module *) also_shown;
    const struct module *last_own_program; /* to have started: neither a tool nor the client */
    uint64_t timeout_ns, running_ns;       /* 0: none */
    void (*on_output)(void *context, const char *bytes, size_t len); /* or NULL */
    bool (*is_interrupted)(void *context);
    void *context;

    struct motion motion;
    struct halt wanted;   /* for whichever thread can stop first */
    struct halt entering; /* the running thread is on its way into the agent for this */
    struct halt halt;
    pid_t walker;
    bool walks_stepped_thread;
    /* Threads that have been shown at an instruction, and so must get past its breakpoint. */
    VEC(struct shown_at) excused;
    remote_addr passes; /* that instruction, while the thread is being walked past it */
    remote_addr last_arrival_rip;
    address_list breakpoints;
    struct traps traps;
    struct watch_pieces pieces;
    struct map watching; /* for each process, a hash of its debug registers */
    member_list shown;
};

/* Launches the program anew. The first paragraph of `stepper` must be set, but for `batch`. */
MUST_USE bool stepper_begin(struct stepper *stepper, const struct schedule *schedule,
                            struct error *err);
/* Leaves the reason in `halt`. Not after HALT_END. */
MUST_USE bool stepper_go(struct stepper *stepper, const struct motion *motion, struct error *err);
bool stepper_shows(const struct stepper *stepper, const struct member *member);
void stepper_free(struct stepper *stepper);
