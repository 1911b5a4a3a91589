/* A target with the agent in it: the process that runs, the stopped template that it was forked
 * from, the processes that a run makes, and their code. A module has one address in all of them, so
 * they share one set of relocated code and sites. The supervisor's work is all here, and none of it
 * is on the hot path: it relocates and patches code on demand, turns faults over to the agent, and
 * lists dirty pages. */
#pragma once

#include "daemon/patch/patcher.h"
#include "daemon/patch/translator.h"
#include "daemon/trace/dirty.h"
#include "daemon/trace/member.h"
#include "daemon/trace/spawn.h"

struct guest {
    struct catalog *catalog;
    const char *only; /* a glob for the programs to perturb, or NULL */
    struct arena arena;
    struct member runner, template;
    VEC(struct member *) others;
    struct member *stopped; /* the one to resume */
    struct space space;
    struct patcher *patcher;
    struct translator *translator;
    struct code_view mirror; /* which all share */
    struct dirty dirty;
    address_list frontier; /* branch targets that no recording run has reached */
    bool is_debugged;
    uint32_t traps; /* at patches, since the last batch began */
};

/* Why guest_serve() returned. */
enum guest_event {
    GUEST_NOTHING,
    GUEST_TICK,   /* the wait was interrupted; it is still running */
    GUEST_EXECED, /* a new first program: all that was shared is zero again, but for rf_launch */
    GUEST_BATCH_DONE,
    GUEST_AT_MARK,
    GUEST_WANTS_CLIENT,
    GUEST_CANNOT_REWIND, /* `err` says why */
    /* Only if it is debugged: */
    GUEST_ASKS_DEBUGGER, /* RF_ASK_DEBUG or RF_ASK_OUTPUT */
    GUEST_TRAPPED,       /* by SIGTRAP; the program's own are for fault_on_signal() */
    GUEST_INTERRUPTED,
};

/* Leaves it as after GUEST_EXECED. The guest must be zeroed or closed. */
MUST_USE bool guest_launch(struct guest *guest, struct catalog *catalog, const char *only,
                           const struct spawn *spawn, struct error *err);
void guest_close(struct guest *guest);

MUST_USE bool guest_flush(struct guest *guest, struct error *err);
/* Writes out the patches and lets the stopped process go on. Call it after every event but a tick.
 */
MUST_USE bool guest_resume(struct guest *guest, struct error *err);
MUST_USE bool guest_serve(struct guest *guest, enum guest_event *event, struct error *err);
MUST_USE bool guest_launch_client(struct guest *guest, const struct spawn *spawn,
                                  struct error *err);
/* Ends the processes that the run has made, and with `runner_too` the runner. */
void guest_end_run(struct guest *guest, bool runner_too);
/* Replaces the runner by a fresh fork of the template, stopped. */
MUST_USE bool guest_fork_again(struct guest *guest, struct error *err);
/* NULL if it is not one of the guest's. */
struct member *guest_member(const struct guest *guest, pid_t pid);
const struct tracee *guest_find(const struct guest *guest, pid_t pid);
/* The runner, and then the others. NULL past the last. */
struct member *guest_member_at(const struct guest *guest, size_t index);

#define GUEST_EACH(member_, guest)                      \
    for (size_t next_ = 0, once_ = 1; once_; once_ = 0) \
        for (struct member * member_; (member_ = guest_member_at(guest, next_++));)
