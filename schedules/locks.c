#include "schedules/locks.h"

#include "schedules/base/map.h"

/* A lock's word holds 0, 1, 2 for "contended", or its owner's id, which is large here. */
#define MAX_SMALL_STATE 2
#define MIN_OWNER_ID (1 << 22)
#define MUTEX_FIELDS 24 /* bytes of glibc's that its own functions keep */
#define MAX_NESTING 16
#define MAX_NESTINGS 4096

enum { WORD_RELEASED = 1, WORD_DISQUALIFIED = 2, WORD_SHARED = 4, WORD_OWNER_SHIFT = 3 };

struct holder {
    uint32_t acquires[MAX_NESTING];
    uint32_t count, section;
    uint64_t held;
};

static bool is_word_write(const struct event *event)
{
    return event->kind == EVENT_ACCESS && (event->flags & EVENT_WRITES) &&
           event->size <= sizeof(uint32_t) && event->address;
}

static bool takes(const struct event *event)
{
    return (event->flags & EVENT_LOCKED) && event->before == 0 && event->after != 0;
}

static bool gives_back(const struct event *event)
{
    return event->before != 0 && event->after == 0;
}

static void classify_words(const struct trace *trace, struct map *words)
{
    VEC_EACH(event, &trace->events) {
        if (!is_word_write(event) || !(takes(event) || map_get(words, event->address)))
            continue;
        uint64_t *word = map_slot(words, event->address), owner = (event->thread + 1ULL)
                                                                  << WORD_OWNER_SHIFT;
        uint64_t verdicts = *word & (WORD_RELEASED | WORD_DISQUALIFIED | WORD_SHARED);
        if (*word && *word - verdicts != owner)
            *word |= WORD_SHARED;
        if (event->after > MAX_SMALL_STATE && event->after < MIN_OWNER_ID)
            *word |= WORD_DISQUALIFIED;
        else if (takes(event))
            *word = verdicts | owner | (*word & WORD_SHARED);
        else if (gives_back(event)) /* a sample may have missed the acquire */
            *word |= *word - verdicts == owner ? WORD_RELEASED
                     : trace->is_sampled       ? 0
                                               : WORD_DISQUALIFIED;
    }
}

/* In a run that deadlocks, a runtime library's lock may never be released. */
static bool is_lock(const struct map *words, uint64_t address, const struct event *event)
{
    uint64_t word = address ? map_get(words, address) : 0;
    return word && !(word & WORD_DISQUALIFIED) &&
           ((word & WORD_RELEASED) || (event->flags & EVENT_IN_RUNTIME));
}

static bool is_beside_lock(const struct map *words, const struct event *event)
{
    if ((event->flags & (EVENT_IN_RUNTIME | EVENT_IN_CALL)) != EVENT_IN_RUNTIME ||
        event->size > sizeof(uint32_t))
        return false;
    for (uint64_t offset = sizeof(uint32_t); offset < MUTEX_FIELDS; offset += sizeof(uint32_t))
        if (is_lock(words, event->address - offset, event))
            return true;
    return false;
}

static uint64_t bit_of(uint64_t address)
{
    return (uint64_t)1 << (mix64(address) & 63);
}

static void acquire(struct locks *locks, struct map *nested, const struct trace *trace,
                    struct holder *holder, uint32_t index)
{
    const struct event *event = &trace->events.items[index];
    for (uint32_t i = 0; i < holder->count && locks->nestings.len < MAX_NESTINGS; i++) {
        uint64_t outer = trace->events.items[holder->acquires[i]].address;
        if (outer != event->address &&
            !(*map_slot(nested, mix_in(mix_in(outer, event->address), event->thread) | 1))++)
            VEC_PUSH(&locks->nestings, (struct nesting){ outer, event->address, index });
    }
    if (holder->count == 0)
        holder->section = index;
    if (holder->count < MAX_NESTING)
        holder->acquires[holder->count++] = index;
    holder->held |= bit_of(event->address);
}

static void release(struct locks *locks, const struct trace *trace, struct holder *holder,
                    uint32_t index)
{
    uint32_t kept = 0, before = holder->count;
    holder->held = 0;
    for (uint32_t i = 0; i < before; i++) {
        uint64_t address = trace->events.items[holder->acquires[i]].address;
        if (address != trace->events.items[index].address) {
            holder->acquires[kept++] = holder->acquires[i];
            holder->held |= bit_of(address);
        }
    }
    holder->count = kept;
    if (before && !kept)
        locks->notes.items[holder->section].release = index;
}

static enum lock_role role_of(const struct map *words, const struct event *event)
{
    if (event->kind != EVENT_ACCESS || !words->len)
        return LOCK_UNRELATED;
    if (!is_lock(words, event->address, event))
        return is_beside_lock(words, event) ? LOCK_OTHER : LOCK_UNRELATED;
    return !is_word_write(event) ? LOCK_OTHER
           : takes(event)        ? LOCK_ACQUIRE
           : gives_back(event)   ? LOCK_RELEASE
                                 : LOCK_OTHER;
}

void locks_find(struct locks *locks, const struct trace *trace)
{
    AUTO(map_free) struct map words = { 0 };
    AUTO(map_free) struct map nested = { 0 };
    AUTO_FREE struct holder *holders = must_alloc(trace->threads.len, sizeof *holders);
    classify_words(trace, &words);
    VEC_RESERVE(&locks->notes, trace->events.len);
    locks->notes.len = trace->events.len;
    locks->nestings.len = 0;
    for (uint32_t i = 0; i < trace->events.len; i++) {
        const struct event *event = &trace->events.items[i];
        struct holder *holder = &holders[event->thread];
        enum lock_role role = role_of(&words, event);
        /* A lock that only one thread takes keeps nobody out. */
        if (role == LOCK_ACQUIRE && (map_get(&words, event->address) & WORD_SHARED)) {
            release(locks, trace, holder, i); /* in case a sample missed that */
            acquire(locks, &nested, trace, holder, i);
        }
        locks->notes.items[i] =
            (struct lock_note){ holder->held, holder->count ? holder->section : LOCKS_NONE,
                                LOCKS_NONE, role };
        if (role == LOCK_RELEASE)
            release(locks, trace, holder, i);
    }
}

void locks_free(struct locks *locks)
{
    VEC_FREE(&locks->notes);
    VEC_FREE(&locks->nestings);
}
