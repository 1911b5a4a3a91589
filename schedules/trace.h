/* What an analysis run did, in the order that it did it. */
#pragma once

#include "schedules/schedule.h"

enum event_kind {
    EVENT_ACCESS,
    EVENT_ALLOCATE,
    EVENT_FREE,
    EVENT_CREATE, /* size: the child's index */
    EVENT_END,    /* address: the word that tells a joiner */
    EVENT_EXIT,   /* size: the other threads still alive */
    EVENT_PARK,
    EVENT_FENCE,
    EVENT_HELD, /* size: the slowdown's index; address, flags, before: any access put off, and its
                   size */
    EVENT_RELEASED,
    /* goroutines_separate() takes these two out. Their address is a goroutine. */
    EVENT_SPAWN,
    EVENT_ADOPT,
};

enum event_flag {
    EVENT_READS = 1 << 0,
    EVENT_WRITES = 1 << 1,
    EVENT_LOCKED = 1 << 2,
    EVENT_IN_HANDLER = 1 << 3,
    EVENT_OWN_STACK = 1 << 4,
    EVENT_IN_RUNTIME = 1 << 5, /* the site is in libc or the like */
    EVENT_IN_CALL = 1 << 6,    /* the site is a system call or the allocator */
    EVENT_INTERNAL = 1 << 7,   /* a runtime library's access to its own variables, or a wrapper's */
};

/* Locations are addresses, or with one of these top bytes, things in the kernel. */
enum location_kind {
    LOCATION_MEMORY = 0,
    LOCATION_DESCRIPTOR = 0x81,
    LOCATION_OBJECT,
    LOCATION_PATH,
    LOCATION_SIGNAL,
    LOCATION_SHARED, /* memory that processes share */
};

struct event {
    uint64_t address;
    site_id site; /* 0 if it cannot be named in a schedule */
    uint32_t size;
    uint32_t arrival;
    uint32_t caller;        /* tells apart the program's calls into a runtime library */
    uint32_t before, after; /* the low half of the value in memory */
    uint32_t thread;        /* an index in trace.threads */
    uint32_t carrier;       /* if that is a goroutine, 1 + the index of the thread that ran it */
    uint8_t kind, flags;
};

struct trace {
    VEC(struct event) events;
    VEC(thread_id)
    threads; /* in order of creation; then goroutines, with their first carrier's id */
    uint64_t duration_ns, longest_wait_ns;
    bool is_sampled; /* some arrivals are missing */
};

static inline enum location_kind location_kind(uint64_t address)
{
    return address >> 56 >= LOCATION_DESCRIPTOR && address >> 56 <= LOCATION_SHARED
               ? address >> 56
               : LOCATION_MEMORY;
}

/* Memory without the bits that say whose it is. */
static inline uint64_t location_address(uint64_t location)
{
    return location_kind(location) ? location : location & (((uint64_t)1 << 47) - 1);
}

static inline uint64_t location_shared_offset(uint64_t location)
{
    return location & (((uint64_t)1 << 36) - 1);
}

static inline bool location_has_value(uint64_t location)
{
    return location_kind(location) == LOCATION_MEMORY || location_kind(location) == LOCATION_SHARED;
}

/* The descriptor or signal. */
static inline unsigned location_number(uint64_t address)
{
    return (uint32_t)address / 8;
}

static inline bool event_touches(const struct event *event)
{
    return event->kind == EVENT_ACCESS || event->kind == EVENT_FREE;
}

static inline bool event_writes(const struct event *event)
{
    return event->kind == EVENT_FREE || (event->flags & EVENT_WRITES);
}

static inline bool events_conflict(const struct event *a, const struct event *b)
{
    return event_touches(a) && event_touches(b) && (event_writes(a) || event_writes(b)) &&
           a->address < b->address + b->size && b->address < a->address + a->size;
}

/* The thread that a schedule must name to reach this event. */
static inline uint32_t event_carrier(const struct event *event)
{
    return event->carrier ? event->carrier - 1 : event->thread;
}

/* A thread or goroutine, or its signal handlers. */
static inline uint32_t event_actor(const struct event *event)
{
    return event->thread * 2 + !!(event->flags & EVENT_IN_HANDLER);
}

/* The same for two events that are the same place in the program. Never 0. */
static inline uint64_t event_place(const struct event *event)
{
    return mix64(event->site + (event->flags & EVENT_IN_RUNTIME ? event->caller * MIX_GOLDEN : 0)) |
           1;
}

static inline struct point trace_point(const struct trace *trace, const struct event *event)
{
    return (struct point){ trace->threads.items[event_carrier(event)], event->site,
                           event->arrival };
}

static inline void trace_free(struct trace *trace)
{
    VEC_FREE(&trace->events);
    VEC_FREE(&trace->threads);
}
