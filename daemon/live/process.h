/* One process of a live run, and the patches in its code. Modules stay where the kernel put them.
 * A patch is a jump only if it is made before there is a second thread to see it half written;
 * later ones are one-byte traps. */
#pragma once

#include "daemon/live/annex.h"
#include "daemon/live/commons.h"
#include "daemon/live/task.h"
#include "daemon/patch/patcher.h"
#include "daemon/trace/mappings.h"

/* What one exec made. Forks share it. */
struct live_code {
    uint32_t users;
    struct space space;
    struct patcher *patcher;
    uint8_t *memory;            /* the table of sites and the cache; NULL if it has no agent */
    struct rf_shared *tables;   /* the space's, which no live agent reads */
    VEC(struct extent) mirrors; /* mapped for pads and veneers */
    VEC(remote_addr) veneer_areas;
    VEC(struct annex *) annexes;
    site_list wanted;
    size_t modules_watched;  /* for blocks */
    remote_addr loader_hook; /* the loader calls this when it has mapped a library */
    bool may_jump, is_perturbed;
};

struct process {
    struct tracee tracee;
    struct live_code *code; /* NULL before its first exec */
    struct code_view view;
    struct mappings mappings;
    uint64_t cpu_ns; /* as last read */
    bool is_client;
};

struct process *process_new(pid_t pid, const struct process *parent);
void process_free(struct process *process);
/* For whoever has added itself to `users`. */
void process_release_code(struct live_code *code);

/* At the exec stop of `task`. A program that cannot have the commons as RF_SHARED_FD gets no agent,
 * and so no patches. */
MUST_USE bool process_begin_program(struct process *process, const struct task *task,
                                    struct commons *commons, struct error *err);
/* Notes the modules that have been mapped since the last call. */
void process_find_modules(struct process *process, const struct task *task,
                          struct catalog *catalog);
/* Patches the plan's sites, any `more`, and no others. `task` is stopped, or NULL if jumps are not
 * needed. */
MUST_USE bool process_patch(struct process *process, const struct task *task,
                            const struct plan *plan, const site_list *more, struct error *err);
/* Writes out what has changed in the code. A process that has just died is no error. */
void process_flush(struct process *process);

/* Has the stopped task make a system call, and returns its result. It needs the agent. */
long process_call(const struct task *task, long number, const uint64_t arguments[6]);
/* Maps part of the commons, which the program may close as soon as it runs. */
bool process_map_commons(const struct task *task, struct extent extent, int protection,
                         uint64_t offset);
/* Whether the process had this module's code mapped at the last process_find_modules(). */
bool process_has_module(const struct process *process, const struct loaded *loaded);

/* The original address that any byte of relocated code stands for. Others stay as they are. */
remote_addr process_origin(const struct live_code *code, remote_addr address);
/* If `regs` are in relocated code, makes them those of the same point in the original. With
 * `only_if_borrowing`, only where the thread's slots are in use, which a signal handler could
 * overwrite. Returns whether they changed. */
bool process_leave_cache(const struct task *task, struct user_regs_struct *regs,
                         bool only_if_borrowing);
