/* A fiber is one of the target's threads: its registers, its vector state, and a small stack on
 * which the agent runs and blocks on its behalf. The fibers of a process share one kernel thread.
 * They live outside rewound memory, and are filled in afresh when they are made. */
#pragma once

#include <linux/poll.h>

#include "agent/list.h"
#include "agent/priority.h"
#include "schedules/thread_id.h"

struct process;

enum wake { WAKE_WOKEN, WAKE_TIMED_OUT, WAKE_INTERRUPTED };

struct alt_stack { /* stack_t */
    uint64_t base;
    int32_t flags;
    uint64_t size;
};

/* What a thread in a walk is about to do. */
struct next_step {
    uint64_t address, size;
    bool writes, is_lock;
    bool follows_read; /* of the same address */
    bool has_written;  /* in this turn */
    uint32_t locks;    /* held, as far as steps tell */
    uint64_t hash;
    uint64_t priority;
    uint64_t spins_on;  /* 1 + the hash of the shared words, if it has gone round a loop on them */
    uint64_t recent[8]; /* hashes of the thread and those words at its last steps */
    uint32_t count;
};

struct fiber {
    struct rf_regs regs; /* first: entry.S saves them here, and the agent stack lies below */
    void *agent_sp;
    uint64_t fs_base;
    uint32_t site, caller; /* of the current entry into the agent */
    uint64_t arrival;      /* known only where arrivals are counted */
    bool logs;             /* what it does in this entry goes into the log */

    struct process *process;
    thread_id id;
    uint32_t index; /* in order of creation */
    uint32_t tid, children;
    uint64_t set_tid; /* where a forked thread writes its id as it begins */
    uint64_t clear_tid, robust_list;
    uint64_t stack_top;
    uint8_t *vfork_stack; /* where its child may leave the top of the stack; NULL once it has */
    char name[16];
    struct priority priority;
    uint64_t cpu_ns;

    struct link in_all, in_queue, in_waiters, in_sleepers;
    enum rf_state state;
    enum rf_wait wait;
    enum wake wake;
    uint64_t deadline;
    uint64_t waits_on, futex_key;
    uint32_t bitset;
    uint32_t timeouts; /* waits in a row that timed out */
    uint32_t calls, stops;
    uint32_t waited_at_call;
    bool is_starving;
    uint32_t last_locked_site; /* in a recording run */
    uint64_t goroutine;        /* the last that it has logged */
    uint32_t first_tally;
    struct pollfd *polled, first_polled;
    uint32_t polled_count;

    uint32_t slowdown; /* that holds it */
    uint32_t passing;  /* 1 + the site whose passing ends a hold */
    uint64_t held_at_ns, held_at_call, stall_ns;
    bool was_held; /* at the current site */

    struct next_step step;

    bool mask_is_temporary;
    uint32_t handler_depth;
    uint64_t mask, saved_mask, awaited;
    struct alt_stack alt_stack;

    _Alignas(64) uint8_t vector_state[]; /* an XSAVE area, current only while it is not running */
};

extern struct fiber *self;
extern struct list fiber_all;

#define FIBER_EACH(fiber_, list, member) LIST_EACH(fiber_, list, struct fiber, member)
#define FIBER_FIRST(list, member) LIST_ITEM((list)->first, struct fiber, member)

void fiber_init(bool has_fsgsbase);
/* A fiber that will start in dispatch_begin() with the processor's current vector state. NULL if
 * there are too many. */
struct fiber *fiber_new(thread_id id, struct process *process);
/* Makes it start there again, with the processor's current vector state. */
void fiber_restart(struct fiber *fiber);
/* Its memory stays usable until the next fiber_new(). */
void fiber_delete(struct fiber *fiber);
struct fiber *fiber_find(uint64_t tid);
uint32_t fiber_count_created(void);

void fiber_switch(struct fiber *to);
/* Runs `fiber` until one calls fiber_leave(), or switches to a fiber that another host has, which
 * it then returns. */
struct fiber *fiber_enter(struct fiber *fiber);
_Noreturn void fiber_leave(void);

/* Remembers the only fiber, and puts it back ready to begin at its registers. */
void fiber_save_first(void);
struct fiber *fiber_restore_first(void);

void fiber_set_fs(uint64_t base);
/* Copies the processor's vector state to self->vector_state, and back. */
void fiber_save_vectors(void);
void fiber_load_vectors(void);
/* Makes the bytes in self->vector_state safe to load, keeping only the given features' values. */
void fiber_clean_vectors(uint64_t features);
size_t fiber_vector_size(void);
uint64_t fiber_vector_features(void);

_Noreturn void entry_leave(uint64_t to);
void entry_return(void);
void entry_pause(void);
