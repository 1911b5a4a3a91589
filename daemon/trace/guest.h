/* A target with the agent in it: the process that runs, the stopped template that it was forked
 * from, and their code. The supervisor's work is all here, and none of it is on the hot path: it
 * relocates and patches code on demand, turns faults over to the agent, and lists dirty pages. */
#pragma once

#include "daemon/patch/patcher.h"
#include "daemon/patch/translator.h"
#include "daemon/trace/dirty.h"
#include "daemon/trace/spawn.h"

struct guest {
    struct catalog *catalog;
    struct arena arena;
    struct tracee runner, template;
    struct space space;
    struct patcher *patcher;
    struct translator *translator;
    struct dirty dirty;
    VEC(struct loaded) unloaded;
    address_list frontier;  /* branch targets that no recording run has reached */
    uint32_t traps;         /* at patches, since the last batch began */
    bool is_started;        /* the agent has laid out its memory */
    bool template_is_stale; /* the run unloaded code that the template has */
};

/* Why guest_serve() returned. */
enum guest_event {
    GUEST_NOTHING,
    GUEST_TICK,   /* the wait was interrupted; it is still running */
    GUEST_EXECED, /* a new program: all that was shared is zero again, but for the addresses */
    GUEST_BATCH_DONE,
    GUEST_AT_MARK,
    GUEST_CANNOT_REWIND, /* `err` says why */
};

/* Leaves it as after GUEST_EXECED. The guest must be zeroed or closed. */
MUST_USE bool guest_launch(struct guest *guest, struct catalog *catalog, const struct spawn *spawn,
                           struct error *err);
void guest_close(struct guest *guest);

/* Writes out the patches and lets the runner go on. Call it after every event but a tick. */
MUST_USE bool guest_resume(struct guest *guest, struct error *err);
MUST_USE bool guest_serve(struct guest *guest, enum guest_event *event, struct error *err);
/* Replaces the runner by a fresh fork of the template, stopped. */
MUST_USE bool guest_fork_again(struct guest *guest, struct error *err);
MUST_USE bool guest_flush_patches(struct guest *guest, struct error *err);
