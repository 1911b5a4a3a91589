#include "agent/futex.h"

#include <linux/futex.h>

#include "agent/clock.h"
#include "agent/memory.h"
#include "agent/probe.h"
#include "agent/sched.h"

/* In glibc: from a mutex's word to __owner, and from a rwlock's two words to __cur_writer. */
#define MUTEX_OWNER_OFFSET 8
#define MUTEX_CONTENDED 2
#define WRITER_OFFSET_FROM_PHASE 16
#define WRITER_OFFSET_FROM_WRITERS 12

static RUN struct list buckets[32];

static struct list *bucket_of(uint64_t key)
{
    return &buckets[(key * MIX_GOLDEN) >> 59];
}

static enum wake park_on(uint64_t word, uint32_t bitset, uint64_t deadline)
{
    /* No other call between: it was woken, and found that another had got there first. */
    self->is_starving = self->waits_on == word && self->calls == self->waited_at_call + 1;
    self->waited_at_call = self->calls;
    self->bitset = bitset;
    self->futex_key = memory_location(word);
    list_append(bucket_of(self->futex_key), &self->in_waiters);
    return sched_park(RF_WAIT_FUTEX, word, deadline);
}

static long wait(const struct call *call, uint32_t bitset, int clock)
{
    uint64_t deadline;
    uint32_t value;
    long error = bitset ? clock_read_deadline(call->arg[3], clock, &deadline) : -EINVAL;
    if (error)
        return error;
    if (!PEEK(&value, call->arg[0]))
        return -EFAULT;
    probe_access(call->arg[0], sizeof value, RF_READ);
    if (value != (uint32_t)call->arg[2])
        return -EAGAIN;
    switch (park_on(call->arg[0], bitset, deadline)) {
    case WAKE_WOKEN:
        return 0;
    case WAKE_TIMED_OUT:
        return -ETIMEDOUT;
    case WAKE_INTERRUPTED:
        break;
    }
    return call->arg[3] ? -EINTR : -ERESTARTSYS;
}

static long wake_matching(uint64_t word, long count, uint32_t bitset)
{
    long woken = 0;
    uint64_t key = memory_location(word);
    FIBER_EACH(fiber, bucket_of(key), in_waiters) {
        if (fiber->futex_key != key || !(fiber->bitset & bitset))
            continue;
        sched_wake(fiber, WAKE_WOKEN);
        /* Or a loop that gives way only while it holds the lock would keep it for ever. */
        if (fiber->is_starving && count == 1) {
            list_remove(&fiber->in_queue);
            sched_make_urgent(fiber);
        }
        if (++woken >= count)
            break;
    }
    return woken;
}

long futex_wake(uint64_t word, long count)
{
    return wake_matching(word, count, FUTEX_BITSET_MATCH_ANY);
}

static long requeue(const struct call *call, bool compare)
{
    uint64_t from = call->arg[0], to = call->arg[4];
    uint32_t value;
    if (compare && !PEEK(&value, from))
        return -EFAULT;
    if (compare && value != (uint32_t)call->arg[5])
        return -EAGAIN;
    long done = (int)call->arg[2] > 0 ? futex_wake(from, (int)call->arg[2]) : 0;
    long left = from == to ? 0 : (int)call->arg[3];
    uint64_t from_key = memory_location(from), to_key = memory_location(to);
    FIBER_EACH(fiber, bucket_of(from_key), in_waiters) {
        if (fiber->futex_key != from_key || left-- <= 0)
            continue;
        list_remove(&fiber->in_waiters);
        list_append(bucket_of(to_key), &fiber->in_waiters);
        fiber->futex_key = to_key;
        fiber->waits_on = to;
        done++;
    }
    return done;
}

static long wake_and_operate(const struct call *call)
{
    int32_t encoded = (int32_t)call->arg[5], old;
    uint32_t operation = (uint32_t)encoded >> 28, comparison = (uint32_t)encoded >> 24 & 15;
    int32_t operand = (int32_t)((uint32_t)encoded << 8) >> 20;
    int32_t limit = (int32_t)((uint32_t)encoded << 20) >> 20;
    if (operation & FUTEX_OP_OPARG_SHIFT)
        operand = (int32_t)(1U << (operand & 31));
    operation &= ~(uint32_t)FUTEX_OP_OPARG_SHIFT;
    if (operation > FUTEX_OP_XOR || comparison > FUTEX_OP_CMP_GE)
        return -ENOSYS;
    if (!PEEK(&old, call->arg[4]))
        return -EFAULT;
    const int32_t results[] = { operand, (int32_t)((uint32_t)old + (uint32_t)operand),
                                old | operand, old & ~operand, old ^ operand };
    const bool tests[] = { old == limit, old != limit,  (old < limit),
                           old <= limit, (old > limit), old >= limit };
    if (!POKE(call->arg[4], &results[operation]))
        return -EFAULT;
    long woken = futex_wake(call->arg[0], (int)call->arg[2]);
    return woken + (tests[comparison] ? futex_wake(call->arg[4], (int)call->arg[3]) : 0);
}

static struct fiber *first_waiter(uint64_t word)
{
    uint64_t key = memory_location(word);
    FIBER_EACH(fiber, bucket_of(key), in_waiters)
        if (fiber->futex_key == key)
            return fiber;
    return NULL;
}

static long take_with_inheritance(uint64_t word, uint32_t died)
{
    uint32_t value = self->tid | died | (first_waiter(word) ? FUTEX_WAITERS : 0);
    return POKE(word, &value) ? 0 : -EFAULT;
}

static long lock_with_inheritance(const struct call *call, int clock, bool waits)
{
    uint64_t word = call->arg[0], deadline;
    long error = clock_read_deadline(waits ? call->arg[3] : 0, clock, &deadline);
    while (!error) {
        uint32_t value;
        if (!PEEK(&value, word))
            return -EFAULT;
        if ((value & FUTEX_TID_MASK) == self->tid)
            return -EDEADLK;
        if (!(value & FUTEX_TID_MASK))
            return take_with_inheritance(word, value & FUTEX_OWNER_DIED);
        if (!waits)
            return -EAGAIN;
        value |= FUTEX_WAITERS;
        POKE(word, &value);
        enum wake why = park_on(word, FUTEX_BITSET_MATCH_ANY, deadline);
        if (why != WAKE_WOKEN)
            return why == WAKE_TIMED_OUT ? -ETIMEDOUT : -ERESTARTSYS;
        if (PEEK(&value, word) && (value & FUTEX_TID_MASK) == self->tid)
            return 0;
    }
    return error;
}

static long unlock_with_inheritance(uint64_t word)
{
    uint32_t value;
    if (!PEEK(&value, word))
        return -EFAULT;
    if ((value & FUTEX_TID_MASK) != self->tid)
        return -EPERM;
    struct fiber *next = first_waiter(word);
    value = next ? next->tid | FUTEX_WAITERS : 0;
    if (next)
        sched_wake(next, WAKE_WOKEN);
    return POKE(word, &value) ? 0 : -EFAULT;
}

long on_futex(struct call *call)
{
    int clock = call->arg[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    uint64_t word = call->arg[0];
    uint32_t bitset = (uint32_t)call->arg[5];
    if (word % sizeof(uint32_t))
        return -EINVAL;
    switch ((int)call->arg[1] & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
        return wait(call, FUTEX_BITSET_MATCH_ANY, CLOCK_RELATIVE);
    case FUTEX_WAIT_BITSET:
        return wait(call, bitset, clock);
    case FUTEX_WAKE:
        return futex_wake(word, (int)call->arg[2]);
    case FUTEX_WAKE_BITSET:
        return bitset ? wake_matching(word, (int)call->arg[2], bitset) : -EINVAL;
    case FUTEX_REQUEUE:
        return requeue(call, false);
    case FUTEX_CMP_REQUEUE:
        return requeue(call, true);
    case FUTEX_WAKE_OP:
        return wake_and_operate(call);
    case FUTEX_LOCK_PI:
        return lock_with_inheritance(call, CLOCK_REALTIME, true);
    case FUTEX_LOCK_PI2:
        return lock_with_inheritance(call, clock, true);
    case FUTEX_TRYLOCK_PI:
        return lock_with_inheritance(call, clock, false);
    case FUTEX_UNLOCK_PI:
        return unlock_with_inheritance(word);
    default:
        return -ENOSYS;
    }
}

static void abandon(uint64_t entry, long word_offset)
{
    uint64_t word = (entry & ~(uint64_t)1) + (uint64_t)word_offset; /* bit 0 marks inheritance */
    uint32_t value;
    if (!PEEK(&value, word) || (value & FUTEX_TID_MASK) != self->tid)
        return;
    value = (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED;
    POKE(word, &value);
    futex_wake(word, 1);
}

void futex_abandon_robust_locks(void)
{
    struct robust_list_head head;
    if (!self->robust_list || !PEEK(&head, self->robust_list))
        return;
    uint64_t entry = (uint64_t)head.list.next;
    for (int i = 0; i < ROBUST_LIST_LIMIT && entry != self->robust_list; i++) {
        abandon(entry, head.futex_offset);
        if (!PEEK(&entry, entry & ~(uint64_t)1))
            break;
    }
    if (head.list_op_pending)
        abandon((uint64_t)head.list_op_pending, head.futex_offset);
}

static const struct fiber *named_at(uint64_t address)
{
    uint32_t value;
    return PEEK(&value, address) ? fiber_find(value & FUTEX_TID_MASK) : NULL;
}

/* Whether it waits on a word that this process can see at the same address. */
static bool is_readable(const struct fiber *waiter)
{
    return waiter->state == RF_PARKED && waiter->wait == RF_WAIT_FUTEX &&
           memory_location(waiter->waits_on) == waiter->futex_key;
}

/* Virtual thread ids are unusual numbers, so finding one in the right place is no accident. */
static const struct fiber *certain_blocker(const struct fiber *waiter)
{
    uint32_t value;
    if (!is_readable(waiter) || !PEEK(&value, waiter->waits_on))
        return NULL;
    return named_at(waiter->waits_on + (value == MUTEX_CONTENDED ? MUTEX_OWNER_OFFSET : 0));
}

const struct fiber *futex_blocker(const struct fiber *waiter)
{
    const struct fiber *blocker = certain_blocker(waiter);
    if (blocker || !is_readable(waiter))
        return blocker;
    return named_at(waiter->waits_on +
                    (waiter->waits_on % 8 ? WRITER_OFFSET_FROM_WRITERS : WRITER_OFFSET_FROM_PHASE));
}

bool futex_has_cycle(void)
{
    FIBER_EACH(first, &fiber_all, in_all) {
        const struct fiber *at = first;
        /* A thread may wait on a mutex that it locked itself, for another to unlock. */
        for (size_t steps = 0; at && at->deadline == NEVER && steps < MIN(fiber_all.len, 16);
             steps++) {
            at = certain_blocker(at);
            if (at == first && steps > 0)
                return true;
            if (at == first)
                break;
        }
    }
    return false;
}
