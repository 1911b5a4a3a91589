#include "agent/fiber.h"

#include <asm/prctl.h>
#include <cpuid.h>

#include "agent/dispatch.h"
#include "agent/host.h"
#include "agent/scratch.h"

#define AGENT_STACK_SIZE 0x4800
#define MAX_VECTOR_SIZE 0x3000
/* x87, SSE, AVX and AVX-512. A target is refused AMX, whose state is four times as large. */
#define VECTOR_FEATURES 0xe7
#define MXCSR_OFFSET 24
#define XSAVE_HEADER_OFFSET 512
#define XSAVE_HEADER_SIZE 64

_Static_assert(AGENT_STACK_SIZE + sizeof(struct fiber) + MAX_VECTOR_SIZE <= SCRATCH_FIBER_STRIDE,
               "fibers overlap");

void entry_switch(void **save, void *load);

KEPT struct fiber *self;
RUN struct list fiber_all;

static RUN struct list unused;
static RUN uint32_t slots_used, created;

static KEPT struct {
    bool has_fsgsbase;
    uint64_t features;
    size_t vector_size;
    void *control_sp;
    struct fiber *elsewhere;
    struct fiber *first;
    _Alignas(64) uint8_t first_copy[sizeof(struct fiber) + MAX_VECTOR_SIZE];
} kept;

void fiber_init(bool has_fsgsbase)
{
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    if (!(c & bit_OSXSAVE))
        sys_broken(RF_BROKEN_PROCESSOR, 0);
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    kept.has_fsgsbase = has_fsgsbase;
    kept.features = a & VECTOR_FEATURES;
    kept.vector_size = XSAVE_HEADER_OFFSET + XSAVE_HEADER_SIZE;
    /* The highest feature lies last; its leaf gives its size and offset. */
    int last = 63 - __builtin_clzll(kept.features);
    if (last >= 2) {
        __cpuid_count(0xd, last, a, b, c, d);
        kept.vector_size = a + b;
    }
}

static void save_vectors(struct fiber *fiber)
{
    __asm__ volatile("xsave64 (%0)"
                     :
                     : "r"(fiber->vector_state), "a"(kept.features), "d"(0)
                     : "memory");
}

void fiber_save_vectors(void)
{
    save_vectors(self);
}

void fiber_load_vectors(void)
{
    __asm__ volatile("xrstor64 (%0)"
                     :
                     : "r"(self->vector_state), "a"(kept.features), "d"(0)
                     : "memory");
}

void fiber_clean_vectors(uint64_t features)
{
    uint64_t *header = (uint64_t *)(self->vector_state + XSAVE_HEADER_OFFSET);
    uint32_t *mxcsr = (uint32_t *)(self->vector_state + MXCSR_OFFSET);
    header[0] &= features & kept.features;
    memset(header + 1, 0, XSAVE_HEADER_SIZE - sizeof *header);
    *mxcsr = features ? *mxcsr & 0xffff : 0x1f80; /* the value at reset */
}

size_t fiber_vector_size(void)
{
    return kept.vector_size;
}

uint64_t fiber_vector_features(void)
{
    return kept.features;
}

void fiber_set_fs(uint64_t base)
{
    self->fs_base = base;
    if (kept.has_fsgsbase)
        __asm__ volatile("wrfsbase %0" : : "r"(base));
    else
        SYS(arch_prctl, ARCH_SET_FS, base);
}

/* Lays out what entry_switch() pops: six registers, then where to go, aligned as after a call. */
static void prepare_to_begin(struct fiber *fiber)
{
    uint64_t *top = (uint64_t *)fiber;
    top[-2] = (uint64_t)dispatch_begin;
    fiber->agent_sp = top - 8;
}

void fiber_restart(struct fiber *fiber)
{
    save_vectors(fiber);
    prepare_to_begin(fiber);
}

struct fiber *fiber_new(thread_id id, struct process *process)
{
    struct fiber *fiber = FIBER_FIRST(&unused, in_all);
    if (fiber)
        list_remove(&fiber->in_all);
    else if (slots_used < RF_MAX_THREADS)
        fiber = (struct fiber *)(SCRATCH->fibers[slots_used++] + AGENT_STACK_SIZE);
    else
        return NULL;
    memset(fiber, 0, sizeof *fiber);
    fiber->id = id;
    fiber->index = created++;
    fiber->tid = RF_FIRST_TID + fiber->index;
    fiber->process = process;
    process->threads++;
    list_append(&fiber_all, &fiber->in_all);
    fiber_restart(fiber);
    return fiber;
}

void fiber_delete(struct fiber *fiber)
{
    fiber->process->threads--;
    list_remove(&fiber->in_all);
    list_insert_after(&unused, NULL, &fiber->in_all);
}

struct fiber *fiber_find(uint64_t tid)
{
    if (tid < RF_FIRST_TID || tid >= RF_FIRST_TID + created)
        return NULL;
    FIBER_EACH(fiber, &fiber_all, in_all)
        if (fiber->tid == tid)
            return fiber;
    return NULL;
}

uint32_t fiber_count_created(void)
{
    return created;
}

static void become(struct fiber *fiber, void **save_sp)
{
    self = fiber;
    shared.slots.caller = fiber->caller;
    fiber_load_vectors();
    fiber_set_fs(fiber->fs_base);
    entry_switch(save_sp, fiber->agent_sp);
}

void fiber_switch(struct fiber *to)
{
    if (self->in_all.list == &fiber_all)
        save_vectors(self);
    self->caller = shared.slots.caller;
    if (host_has(to)) {
        become(to, &self->agent_sp);
        return;
    }
    kept.elsewhere = to;
    entry_switch(&self->agent_sp, kept.control_sp);
}

struct fiber *fiber_enter(struct fiber *fiber)
{
    kept.elsewhere = NULL;
    become(fiber, &kept.control_sp);
    return kept.elsewhere;
}

void fiber_leave(void)
{
    entry_switch(&self->agent_sp, kept.control_sp);
    __builtin_unreachable();
}

void fiber_save_first(void)
{
    save_vectors(self);
    kept.first = self;
    memcpy(kept.first_copy, self, sizeof *self + kept.vector_size);
}

struct fiber *fiber_restore_first(void)
{
    memcpy(kept.first, kept.first_copy, sizeof *self + kept.vector_size);
    prepare_to_begin(kept.first);
    return kept.first;
}
