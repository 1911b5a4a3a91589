/* Traces written out event by event. Each function returns the index of the event that it adds. */
#pragma once

#include "schedules/trace.h"
#include "tests/unit/checks.h"

/* Addresses. */
enum { X = 0x1000, Y = 0x2000, LOCK_A = 0x3000, LOCK_B = 0x4000, END_WORDS = 0x5000 };

/* Each event has a site of its own, unless the test changes that. */
static inline uint32_t add_event(struct trace *trace, struct event event)
{
    event.site = site_make(0, 0x100 + trace->events.len);
    event.arrival = 1;
    VEC_PUSH(&trace->events, event);
    return (uint32_t)trace->events.len - 1;
}

static inline struct event *event_at(struct trace *trace, uint32_t index)
{
    return &trace->events.items[index];
}

static inline uint32_t add_access(struct trace *trace, uint32_t thread, uint64_t address,
                                  uint8_t flags, uint32_t before, uint32_t after)
{
    return add_event(trace, (struct event){ .kind = EVENT_ACCESS,
                                            .thread = thread,
                                            .address = address,
                                            .size = sizeof(uint32_t),
                                            .flags = flags,
                                            .before = before,
                                            .after = after });
}

static inline uint32_t add_read(struct trace *trace, uint32_t thread, uint64_t address)
{
    return add_access(trace, thread, address, EVENT_READS, 7, 7);
}

static inline uint32_t add_write(struct trace *trace, uint32_t thread, uint64_t address)
{
    return add_access(trace, thread, address, EVENT_WRITES, 7, 8);
}

static inline uint32_t add_atomic(struct trace *trace, uint32_t thread, uint64_t address,
                                  uint32_t before, uint32_t after)
{
    return add_access(trace, thread, address, EVENT_READS | EVENT_WRITES | EVENT_LOCKED, before,
                      after);
}

static inline uint32_t add_lock(struct trace *trace, uint32_t thread, uint64_t address)
{
    return add_atomic(trace, thread, address, 0, 1);
}

static inline uint32_t add_unlock(struct trace *trace, uint32_t thread, uint64_t address)
{
    return add_atomic(trace, thread, address, 1, 0);
}

/* A lock makes sections only if more than one thread takes it. */
static inline void add_empty_section(struct trace *trace, uint32_t thread, uint64_t address)
{
    add_lock(trace, thread, address);
    add_unlock(trace, thread, address);
}

static inline uint32_t add_other(struct trace *trace, uint32_t thread, enum event_kind kind,
                                 uint64_t address, uint32_t size)
{
    return add_event(
        trace, (struct event){ .kind = kind, .thread = thread, .address = address, .size = size });
}

/* The child's index is the number of threads before it. */
static inline uint32_t add_child(struct trace *trace, uint32_t parent)
{
    uint32_t child = (uint32_t)trace->threads.len;
    thread_id id = thread_id_child(trace->threads.items[parent], child);
    VEC_PUSH(&trace->threads, id);
    return add_other(trace, parent, EVENT_CREATE, id, child);
}

static inline uint32_t add_end(struct trace *trace, uint32_t thread)
{
    return add_other(trace, thread, EVENT_END, END_WORDS + 8 * thread, 0);
}

static inline uint32_t add_join(struct trace *trace, uint32_t thread, uint32_t ended)
{
    return add_access(trace, thread, END_WORDS + 8 * ended, EVENT_READS | EVENT_IN_RUNTIME, 0, 0);
}

/* Thread 0 has made `children` others. */
static inline struct trace trace_with(uint32_t children)
{
    struct trace trace = { 0 };
    VEC_PUSH(&trace.threads, THREAD_MAIN);
    while (children--)
        add_child(&trace, 0);
    return trace;
}

#define TRACE(name, children) AUTO(trace_free) struct trace name = trace_with(children)
