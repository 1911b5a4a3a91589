#include "agent/heap.h"

#include <asm/signal.h>

#include "agent/memory.h"
#include "agent/process.h"
#include "agent/record.h"
#include "agent/run.h"

/* The heap is cut into spans. A span holds slots of one size, or part of one large slot. */
#define SPAN 0x10000
#define MAX_SHARED_SLOT 0x4000
/* Slots go up by 16 bytes to here, and then by quarters of a power of two. */
#define FINE_LIMIT 1024
#define FINE_CLASSES (FINE_LIMIT / 16)
#define MAX_SLOT ((uint64_t)1 << 35)
#define CLASS_COUNT (FINE_CLASSES + 4 * 25 + 1)
/* Beyond this glibc and the kernel decide whether there is that much, unless the object is
 * already the agent's. */
#define MAX_NEW_OBJECT ((uint64_t)1 << 28)
#define MIN_SLOT 32

#define QUARANTINE_OBJECTS 4096
#define QUARANTINE_BYTES ((uint64_t)16 << 20)
/* Not an address. glibc too overwrites the first two words of what is freed. */
#define POISON 0xdfdfdfdfdfdfdfdfULL

enum { LIVE = 0xc697665, FREED = 0x6726565, STATE_MASK = 0xfffffff };

/* The last bytes of a slot, where glibc has the next chunk's size. */
struct trailer {
    uint64_t size : 36;
    uint64_t state : 28; /* mixed with the address, so that no stray write makes a valid one */
};

struct span {
    uint32_t size_class : 8;
    uint32_t position : 24; /* within a large slot */
};

struct size_class {
    uint64_t next, end; /* slots never used yet */
    uint64_t free_list; /* linked through each slot's second word */
};

struct slot {
    uint64_t start, size;
    uint32_t size_class;
    struct trailer *trailer;
};

static TABLE struct {
    struct size_class classes[CLASS_COUNT];
    struct span spans[(RF_HEAP_END - RF_HEAP) / SPAN];
} heap;
static TABLE uint64_t quarantine[QUARANTINE_OBJECTS];
static uint64_t span_count, quarantine_head, quarantine_tail, quarantine_bytes;
static KEPT struct growing_area area;

static uint32_t class_for(uint64_t slot_size)
{
    if (slot_size <= FINE_LIMIT)
        return (uint32_t)(MAX(slot_size, MIN_SLOT) + 15) / 16;
    uint32_t power = 63 - (uint32_t)__builtin_clzll(slot_size - 1);
    return FINE_CLASSES + 4 * (power - 10) + (uint32_t)((slot_size - 1) >> (power - 2)) - 3;
}

static uint64_t size_of_class(uint32_t size_class)
{
    if (size_class <= FINE_CLASSES)
        return (uint64_t)size_class * 16;
    uint32_t step = size_class - FINE_CLASSES - 1;
    return (uint64_t)(5 + step % 4) << (8 + step / 4);
}

static struct slot slot_at(uint64_t start, uint32_t size_class)
{
    uint64_t size = size_of_class(size_class);
    return (struct slot){ start, size, size_class, (struct trailer *)(start + size) - 1 };
}

/* `start` is 0 if the address is in none. */
static struct slot slot_around(uint64_t address)
{
    uint64_t index = (address - RF_HEAP) / SPAN;
    if (index >= span_count)
        return (struct slot){ 0 };
    struct span span = heap.spans[index];
    uint64_t base = RF_HEAP + (index - span.position) * SPAN, size = size_of_class(span.size_class);
    uint64_t offset = address - base;
    if (size > MAX_SHARED_SLOT)
        return offset < size ? slot_at(base, span.size_class) : (struct slot){ 0 };
    offset -= (uint32_t)offset % (uint32_t)size;
    return offset + size <= SPAN ? slot_at(base + offset, span.size_class) : (struct slot){ 0 };
}

static bool has_state(const struct slot *slot, uint32_t state)
{
    return slot->start && slot->trailer->state == ((state ^ slot->start) & STATE_MASK);
}

static void set_state(const struct slot *slot, uint32_t state)
{
    slot->trailer->state = (state ^ slot->start) & STATE_MASK;
}

static uint64_t room_in(const struct slot *slot)
{
    return slot->size - sizeof *slot->trailer;
}

static _Noreturn void report(enum rf_misuse misuse, const struct slot *slot,
                             struct rf_ending ending)
{
    ending.code = misuse;
    ending.object = slot->start;
    ending.object_size = slot->start && misuse != RF_OVERFLOW ? slot->trailer->size : 0;
    if (misuse == RF_USE_AFTER_FREE)
        run_end(RF_END_HEAP, ending);
    process_crash(RF_END_HEAP, ending, SIGABRT); /* as glibc would */
}

void heap_check(uint64_t address, uint64_t size, enum rf_access access)
{
    struct slot slot = slot_around(address);
    if (has_state(&slot, FREED) && address - slot.start < slot.trailer->size)
        report(RF_USE_AFTER_FREE, &slot,
               (struct rf_ending){ .address = address, .size = size, .access = access });
}

static bool add_spans(uint32_t size_class)
{
    uint64_t size = size_of_class(size_class), count = ROUND_UP(size, SPAN) / SPAN;
    uint64_t start = RF_HEAP + span_count * SPAN;
    /* One more, for string functions that read ahead. */
    if (span_count + count + 1 > COUNT_OF(heap.spans) ||
        !memory_grow(&area, RF_HEAP, start + (count + 1) * SPAN))
        return false;
    for (uint64_t i = 0; i < count; i++)
        heap.spans[span_count++] = (struct span){ size_class, (uint32_t)i };
    heap.classes[size_class].next = start;
    heap.classes[size_class].end = start + (size > MAX_SHARED_SLOT ? size : SPAN);
    return true;
}

/* A write after free may have broken the list, in which case the rest of it is given up. */
static struct slot take_recycled(uint32_t size_class)
{
    struct size_class *pool = &heap.classes[size_class];
    struct slot slot = slot_around(pool->free_list);
    bool sound =
        slot.start == pool->free_list && slot.size_class == size_class && has_state(&slot, FREED);
    pool->free_list = sound ? ((const uint64_t *)slot.start)[1] : 0;
    return sound ? slot : (struct slot){ 0 };
}

static uint64_t allocate(uint64_t size, uint64_t alignment, bool zeroed)
{
    if (size > MAX_SLOT - sizeof(struct trailer) || alignment > SPAN ||
        (alignment & (alignment - 1)))
        return 0;
    uint32_t size_class = class_for(MAX(size + sizeof(struct trailer), alignment));
    while (alignment > 16 && size_of_class(size_class) % alignment)
        size_class++;
    struct size_class *pool = &heap.classes[size_class];
    struct slot slot = pool->free_list ? take_recycled(size_class) : (struct slot){ 0 };
    if (slot.start && zeroed) {
        memset((void *)slot.start, 0, size);
    } else if (!slot.start) {
        if (pool->end - pool->next < size_of_class(size_class) && !add_spans(size_class))
            return 0;
        slot = slot_at(pool->next, size_class);
        pool->next += slot.size;
    }
    slot.trailer->size = size;
    set_state(&slot, LIVE);
    if (self->logs)
        record_event(RF_EVENT_ALLOCATE, slot.start, size);
    return slot.start;
}

static struct slot live_slot(uint64_t pointer)
{
    struct slot slot = slot_around(pointer);
    struct rf_ending ending = { .address = pointer, .access = RF_WRITE };
    if (slot.start != pointer)
        report(RF_INVALID_FREE, &slot, ending);
    if (has_state(&slot, FREED))
        report(RF_DOUBLE_FREE, &slot, ending);
    if (!has_state(&slot, LIVE))
        report(RF_OVERFLOW, &slot, ending);
    return slot;
}

static void recycle_oldest(void)
{
    uint64_t object = quarantine[quarantine_head++ % QUARANTINE_OBJECTS];
    struct slot slot = slot_around(object);
    quarantine_bytes -= slot.size;
    ((uint64_t *)object)[1] = heap.classes[slot.size_class].free_list;
    heap.classes[slot.size_class].free_list = object;
}

static void release(const struct slot *slot)
{
    if (self->logs)
        record_event(RF_EVENT_FREE, slot->start, MAX((uint64_t)slot->trailer->size, 1));
    set_state(slot, FREED);
    ((uint64_t *)slot->start)[0] = ((uint64_t *)slot->start)[1] = POISON;
    while (quarantine_tail - quarantine_head == QUARANTINE_OBJECTS ||
           quarantine_bytes > QUARANTINE_BYTES)
        recycle_oldest();
    quarantine[quarantine_tail++ % QUARANTINE_OBJECTS] = slot->start;
    quarantine_bytes += slot->size;
}

static uint64_t reallocate(uint64_t pointer, uint64_t size)
{
    struct slot old = live_slot(pointer);
    if (size && size <= room_in(&old)) {
        old.trailer->size = size;
        return pointer;
    }
    uint64_t moved = size ? allocate(size, 0, false) : 0;
    if (moved)
        memcpy((void *)moved, (const void *)pointer, room_in(&old));
    if (moved || !size)
        release(&old);
    return moved;
}

static bool is_own(uint64_t pointer)
{
    return pointer - RF_HEAP < RF_HEAP_END - RF_HEAP;
}

static bool answer_with_new(uint64_t size, uint64_t alignment, bool zeroed)
{
    uint64_t pointer = size <= MAX_NEW_OBJECT ? allocate(size, alignment, zeroed) : 0;
    if (pointer)
        self->regs.r[RF_RAX] = pointer;
    return pointer != 0;
}

static bool serve_own(enum rf_site_kind function, uint64_t *r)
{
    if (function == RF_SITE_REALLOC) {
        r[RF_RAX] = reallocate(r[RF_RDI], r[RF_RSI]);
        return true;
    }
    struct slot slot = live_slot(r[RF_RDI]);
    if (function == RF_SITE_FREE)
        release(&slot);
    else
        r[RF_RAX] = room_in(&slot);
    return true;
}

bool heap_serve(enum rf_site_kind function)
{
    uint64_t *r = self->regs.r, size;
    switch (function) {
    case RF_SITE_MALLOC:
        return answer_with_new(r[RF_RDI], 0, false);
    case RF_SITE_CALLOC:
        return !__builtin_mul_overflow(r[RF_RDI], r[RF_RSI], &size) &&
               answer_with_new(size, 0, true);
    case RF_SITE_MEMALIGN:
        return r[RF_RDI] && answer_with_new(r[RF_RSI], r[RF_RDI], false);
    case RF_SITE_POSIX_MEMALIGN:
        if (r[RF_RSI] < sizeof(void *) || !answer_with_new(r[RF_RDX], r[RF_RSI], false) ||
            !POKE(r[RF_RDI], &r[RF_RAX]))
            return false;
        r[RF_RAX] = 0;
        return true;
    default:
        if (function == RF_SITE_REALLOC && !r[RF_RDI])
            return answer_with_new(r[RF_RSI], 0, false);
        return is_own(r[RF_RDI]) ? serve_own(function, r) : function == RF_SITE_FREE && !r[RF_RDI];
    }
}
