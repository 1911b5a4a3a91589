/* All that the daemon sees of the live agent, which delays real threads. Every process of a run
 * maps the same struct rf_live, and each thread finds its own record through %gs, which Linux
 * programs leave unused. The target can overwrite any of it, so the daemon checks what it reads. */
#pragma once

#include "agent/abi.h"

#define RF_LIVE_SHARED (RF_BASE + 0x10000) /* struct rf_live, after the agent's code */
#define RF_LIVE_SPIN (RF_LIVE_SHARED - RF_PAGE)
#define RF_LIVE_SITES                                                          \
    (RF_CACHE - 0x4000000) /* struct rf_live_site, by index; one table an exec \
                            */

#define RF_LIVE_MAX_SLOWDOWNS 128
#define RF_LIVE_SIGHTINGS 64
#define RF_LIVE_STACK_BYTES 8000
#define RF_LIVE_SPIN_NS                                                      \
    50000 /* a shorter delay is a run of fillers: a sleep would overshoot it \
           */
#define RF_LIVE_RED_ZONE 128
/* Added to a site's index by the probe that follows its instruction. */
#define RF_LIVE_PASSED 0x40000000

#define RF_LIVE_TIMER_MARK 0x72667a74 /* the value that comes with a sampling timer's signal */
#define RF_LIVE_MAX_COUNTERS 64

/* The first bytes of the agent's image. */
struct rf_live_entries {
    uint64_t probe;
    uint64_t call;        /* `syscall; int3`, for the daemon's own calls */
    uint64_t start_timer; /* calls timer_start(), then int3 */
};

enum rf_live_passing {
    RF_LIVE_PASSES_AFTER,   /* a second probe says when */
    RF_LIVE_PASSES_AT_ONCE, /* a branch */
    RF_LIVE_PASSES_UNSEEN,  /* it stands for a whole function */
};

struct rf_live_site {
    uint64_t id, address;
    uint32_t passing;
    uint32_t unused;
};

struct rf_live_point {
    uint64_t thread, site, arrival; /* as in a schedule */
};

struct rf_live_slowdown {
    struct rf_live_point at, other;
    uint64_t limit_ns;
    uint64_t most_arrivals; /* at `at` by one thread */
    uint32_t until;         /* enum rf_until */
    uint32_t is_met;
};

enum rf_live_state { RF_LIVE_RUNNING, RF_LIVE_HELD, RF_LIVE_GIVING_WAY };

struct rf_live_thread {
    uint64_t rcx, scratch, target; /* as in struct rf_slots */
    uint64_t address;              /* of this record */
    uint64_t id;
    uint64_t registers; /* while it waits: the address of its struct rf_regs */
    uint64_t ticket;    /* orders the waits of all threads */
    uint64_t since_ns, stall_ns;
    uint32_t state; /* a futex word */
    uint32_t slowdown;
    uint64_t arrivals[RF_LIVE_MAX_SLOWDOWNS][2]; /* at each slowdown's `at` and `other` */
};

/* A thread as it began a hold or ended another's, with enough of its stack to unwind later. */
struct rf_live_sighting {
    struct rf_regs regs;
    uint64_t thread;
    uint64_t held;    /* the thread whose hold it is about */
    uint64_t address; /* what it was accessing, if that is known */
    uint32_t size, access;
    uint32_t slowdown, stack_bytes;
    uint8_t stack[RF_LIVE_STACK_BYTES];
};

/* A progress point of coz.h, which the program adds to. It has a cache line to itself. */
struct rf_live_counter {
    _Alignas(64) uint64_t count;
};

struct rf_live {
    uint64_t rounds_per_ms; /* of rf_live_spin() */
    uint64_t slack_ns; /* if not 0 the daemon ends waits, and this much later so does the agent */
    uint64_t tickets;
    uint32_t has_started; /* arrivals count */
    uint32_t repeats;     /* every arrival is due */
    uint32_t holding;     /* threads that are held now */
    uint32_t holds_begun, sighted;
    uint32_t slowdown_count, thread_count;
    struct rf_live_slowdown slowdowns[RF_LIVE_MAX_SLOWDOWNS];
    struct rf_live_sighting sightings[RF_LIVE_SIGHTINGS]; /* a ring */
    struct rf_live_counter counters[RF_LIVE_MAX_COUNTERS];
    struct rf_live_thread threads[RF_MAX_THREADS];
};

_Static_assert(sizeof(struct rf_live) <= RF_LIVE_SITES - RF_LIVE_SHARED, "overlaps the sites");
_Static_assert(sizeof(struct rf_live_site) * RF_MAX_SITES <= RF_CACHE - RF_LIVE_SITES,
               "overlaps the cache");

/* The daemon writes this loop, with the filler that suits the processor. */
static inline void rf_live_spin(uint64_t rounds)
{
    ((void (*)(uint64_t))RF_LIVE_SPIN)(rounds); // NOLINT(performance-no-int-to-ptr)
}
