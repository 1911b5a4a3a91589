#include "agent/memory.h"

#include <asm/stat.h>
#include <linux/mman.h>

#include "agent/descriptor.h"
#include "agent/process.h"
#include "agent/range_set.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/store_buffer.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define USER_SPACE_END ((uint64_t)1 << 47)
#define GROWTH_STEP 0x100000
/* Signal stacks go apart from thread stacks, or the order of threads would shift both. */
#define SMALL_STACK 0x20000
#define SMALL_STACKS (RF_MAPPINGS - ((uint64_t)1 << 34))
/* A thread library expects zeros for its control block, at the top of a stack. */
#define CLEARED_STACK_TOP 0x4000
#define ALIGNED_MODULE 0x200000
#define LOW_MAPPINGS 0x50000000
#define LOW_MAPPINGS_END 0x7fff0000

/* What the target has mapped; of that, its code from files; and the stacks that it has unmapped
 * in this run, which the kernel still has. */
static TABLE struct range_set claimed;
static KEPT struct range_set code, abandoned;
/* What the kernel has: from before the snapshot, spare, and to be unmapped at the next rewind.
 * A spare's `kind` is the protection that it was asked for with, and `guard` is how much of its
 * low end is inaccessible now. */
static KEPT struct range_set original, spares, loose;
/* What was readable and writable at the snapshot, and the parts of it that the run has protected.
 * Unmapping such memory only protects it, so that rewind can have it back. */
static KEPT struct range_set writable, protected;
static KEPT struct range_set inaccessible; /* at the snapshot */
/* Shared mappings. Each `kind` is the location of the range's first byte. */
static TABLE struct range_set shared_ranges;
static RUN uint32_t shared_count;
static KEPT struct range program, loader;
static KEPT bool remapped;
static KEPT struct growing_area brk_area;
static uint64_t brk_size;

bool memory_grow(struct growing_area *area, uint64_t base, uint64_t end)
{
    uint64_t from = MAX(area->mapped_end, base), to = ROUND_UP(end, GROWTH_STEP);
    if (end <= from)
        return true;
    if (sys_failed(sys_map_zeros(from, to - from, READ_WRITE)))
        return false;
    area->mapped_end = to;
    return true;
}

void memory_claim(uint64_t start, uint64_t end)
{
    range_set_add(&claimed, start, end);
}

void memory_note_program(const struct rf_launch *launch)
{
    program = (struct range){ .start = launch->program_start, .end = launch->program_end };
    loader = (struct range){ .start = launch->loader_start, .end = launch->loader_end };
}

bool memory_is_library(uint64_t address)
{
    return address >= RF_MODULES && address < RF_MODULES_END &&
           (address < program.start || address >= program.end);
}

uint64_t memory_location(uint64_t address)
{
    if (!address || address >= USER_SPACE_END)
        return address;
    const struct range *range =
        shared_ranges.len ? range_set_find(&shared_ranges, address, address + 1) : NULL;
    return range ? range->kind + (address - range->start)
                 : address | (uint64_t)self->process->space << RF_PLACE_SPACE_SHIFT;
}

bool memory_may_conflict(uint64_t address)
{
    return self->process->has_rivals_within || RF_PLACE_KIND(memory_location(address));
}

static void note_shared(uint64_t start, uint64_t end, const struct call *call)
{
    struct stat file;
    uint64_t object = ++shared_count, offset = 0;
    if (!(call->arg[3] & MAP_ANONYMOUS) && SYS(fstat, call->arg[4], &file) == 0) {
        object = descriptor_name_file(file.st_dev, file.st_ino) + (1 << 19);
        offset = call->arg[5];
    }
    uint64_t location = RF_PLACE_SHARED + (object % (1 << 20) << 36) + offset % ((uint64_t)1 << 35);
    range_set_insert(&shared_ranges,
                     (struct range){ .start = start, .end = end, .kind = location });
}

static void forget_shared(uint64_t start, uint64_t end)
{
    for (const struct range *found;
         shared_ranges.len && (found = range_set_find(&shared_ranges, start, end));) {
        struct range whole = *found;
        range_set_remove(&shared_ranges, whole.start, whole.end);
        if (whole.start < start)
            range_set_insert(
                &shared_ranges,
                (struct range){ .start = whole.start, .end = start, .kind = whole.kind });
        if (whole.end > end)
            range_set_insert(&shared_ranges,
                             (struct range){ .start = end,
                                             .end = whole.end,
                                             .kind = whole.kind + (end - whole.start) });
    }
}

void memory_note_snapshot(void)
{
    original.len = claimed.len;
    memcpy(original.ranges, claimed.ranges, claimed.len * sizeof *claimed.ranges);
}

static void forget_code(uint64_t start, uint64_t end)
{
    if (!range_set_find(&code, start, end))
        return;
    range_set_remove(&code, start, end);
    sys_ask(RF_ASK_UNMAPPED, start, end - start, 0);
}

bool memory_rewind(void)
{
    bool changed = remapped || loose.len > 0;
    for (; loose.len > 0; loose.len--) {
        const struct range *range = &loose.ranges[loose.len - 1];
        forget_code(range->start, range->end);
        SYS(munmap, range->start, range->end - range->start);
    }
    for (; protected.len > 0; protected.len--) {
        const struct range *range = &protected.ranges[protected.len - 1];
        SYS(mprotect, range->start, range->end - range->start, READ_WRITE);
    }
    abandoned.len = 0;
    remapped = false;
    return changed;
}

static bool overlaps(uint64_t start, uint64_t end, uint64_t low, uint64_t high)
{
    return start < high && end > low;
}

static bool is_agents(uint64_t start, uint64_t end)
{
    return overlaps(start, end, RF_BASE, RF_MODULES) ||
           overlaps(start, end, RF_MODULES_END, RF_HEAP);
}

static bool is_heap(uint64_t start, uint64_t end)
{
    return overlaps(start, end, RF_HEAP, RF_STACKS);
}

/* Call before the kernel's mappings change in this range. */
static void disturb(uint64_t start, uint64_t end)
{
    store_buffer_drain(NULL); /* as the interrupt that flushes other processors' TLBs would */
    remapped = true;
    if (!run_has_snapshot()) {
        range_set_remove(&writable, start, end);
        range_set_remove(&inaccessible, start, end);
    }
    if (range_set_find(&original, start, end) || is_heap(start, end))
        run_spoil();
    for (const struct range *found; (found = range_set_find(&spares, start, end));) {
        struct range spare = *found;
        range_set_remove(&spares, spare.start, spare.end);
        if (range_set_find(&claimed, spare.start, spare.end))
            range_set_add(&loose, spare.start, spare.end);
        else
            SYS(munmap, spare.start, spare.end - spare.start);
    }
}

static void note_protection(uint64_t start, uint64_t end, uint64_t protection)
{
    if (!run_has_snapshot() && protection == READ_WRITE)
        range_set_add(&writable, start, end);
    if (!run_has_snapshot() && protection == PROT_NONE)
        range_set_add(&inaccessible, start, end);
}

/* musl unmaps a thread's stack together with its guard. */
static uint64_t past_guard(uint64_t start)
{
    const struct range *guard = range_set_find(&inaccessible, start, start + 1);
    return guard ? guard->end : start;
}

/* False if rewind could not undo it. */
static bool protect_original(uint64_t start, uint64_t end, uint64_t protection)
{
    const struct range *range = run_has_snapshot() ? range_set_find(&writable, start, end) : NULL;
    if (!range || range->start > start || range->end < end ||
        SYS(mprotect, start, end - start, protection) < 0)
        return false;
    store_buffer_drain(NULL);
    range_set_add(&protected, start, end);
    return true;
}

static void note_mapped(uint64_t start, uint64_t end)
{
    range_set_add(&claimed, start, end);
    if (run_has_snapshot())
        range_set_add(&loose, start, end);
}

static void note_unmapped(uint64_t start, uint64_t end)
{
    range_set_remove(&claimed, start, end);
    range_set_remove(&loose, start, end);
    forget_shared(start, end);
    forget_code(start, end);
}

static uint64_t place(uint64_t size, uint64_t flags)
{
    if (flags & MAP_32BIT)
        return range_set_first_gap(&claimed, LOW_MAPPINGS, LOW_MAPPINGS_END, size);
    if ((flags & MAP_STACK) && size <= SMALL_STACK)
        return range_set_first_gap(&claimed, SMALL_STACKS, RF_MAPPINGS, size);
    if (flags & MAP_STACK)
        return range_set_first_gap(&claimed, RF_STACKS, SMALL_STACKS, size);
    return range_set_first_gap(&claimed, RF_MAPPINGS, RF_MAPPINGS_END, size);
}

static bool is_stack(uint64_t address)
{
    return address >= RF_STACKS && address < RF_MAPPINGS;
}

static bool can_be_spare(const struct call *call)
{
    uint64_t protection = call->arg[2], flags = call->arg[3];
    return run_has_snapshot() &&
           (flags & ~(uint64_t)(MAP_STACK | MAP_NORESERVE)) == (MAP_PRIVATE | MAP_ANONYMOUS) &&
           (protection == READ_WRITE || (protection == PROT_NONE && (flags & MAP_STACK)));
}

/* A spare stack keeps its guard: the mprotect that comes next will ask for the same one. */
static long map_spare(uint64_t start, uint64_t size, const struct call *call)
{
    uint64_t end = start + size, protection = call->arg[2];
    const struct range *spare = range_set_find(&spares, start, end);
    if (!spare || spare->start != start || spare->end != end || spare->kind != protection) {
        disturb(start, end);
        long result = SYS(mmap, start, size, protection, call->arg[3] | MAP_FIXED, -1);
        if (sys_failed(result))
            return result;
        range_set_insert(&spares, (struct range){ start, end, protection ? 0 : size, protection });
    } else if (range_set_find(&abandoned, start, end)) {
        uint64_t cleared = MIN(size - spare->guard, CLEARED_STACK_TOP);
        memset((void *)(end - cleared), 0, cleared);
    }
    range_set_add(&claimed, start, end);
    return (long)start;
}

static long map_at(uint64_t start, uint64_t size, const struct call *call, uint64_t how)
{
    const uint64_t *arg = call->arg;
    disturb(start, start + size);
    long result = SYS(mmap, start, size, arg[2], arg[3] | how, arg[4], arg[5]);
    if (sys_failed(result))
        return result;
    forget_code(start, start + size);
    note_mapped(start, start + size);
    note_protection(start, start + size, arg[2]);
    forget_shared(start, start + size);
    if ((arg[3] & MAP_TYPE) != MAP_PRIVATE)
        note_shared(start, start + size, call);
    if ((arg[2] & PROT_EXEC) && !(arg[3] & MAP_ANONYMOUS) && (arg[3] & MAP_TYPE) == MAP_PRIVATE) {
        range_set_add(&code, start, start + size);
        sys_ask(RF_ASK_MAPPED, start, arg[4], arg[5]);
    }
    return result;
}

static bool is_free(uint64_t start, uint64_t size)
{
    return start + size <= USER_SPACE_END && !is_agents(start, start + size) &&
           !is_heap(start, start + size) && !range_set_find(&claimed, start, start + size);
}

/* A module has the same address in every process, so that all can share its relocated code. The
 * loader maps one from its start, or first reserves room for it if it needs aligning. */
static uint64_t place_module(const struct call *call, uint64_t size)
{
    bool is_anonymous = call->arg[3] & MAP_ANONYMOUS;
    bool is_by_loader = (self->regs.rip >= loader.start && self->regs.rip < loader.end) ||
                        (call->arg[3] & MAP_DENYWRITE);
    if (!is_by_loader || (call->arg[3] & (MAP_TYPE | MAP_STACK)) != MAP_PRIVATE ||
        (is_anonymous ? call->arg[2] != PROT_NONE || size < ALIGNED_MODULE : call->arg[5] != 0))
        return 0;
    uint64_t start = sys_ask(RF_ASK_PLACE, is_anonymous ? (uint64_t)-1 : call->arg[4], size, 0);
    return start && is_free(start, size) ? start : 0;
}

long on_mmap(struct call *call)
{
    uint64_t hint = call->arg[0], size = PAGE_UP(call->arg[1]), flags = call->arg[3];
    if (call->arg[1] == 0)
        return -EINVAL;
    if (call->arg[1] >= USER_SPACE_END)
        return -ENOMEM;
    if (!(flags & MAP_ANONYMOUS) && !descriptor_use(call->arg[4], false))
        return -EBADF;
    if ((flags & MAP_TYPE) != MAP_PRIVATE &&
        ((flags & MAP_ANONYMOUS) || (call->arg[2] & PROT_WRITE)))
        run_need_snapshot();
    /* A thread is about to be made, and its stack should be a spare like the rest. */
    if ((flags & MAP_STACK) && size > SMALL_STACK)
        run_need_snapshot();
    if ((flags & MAP_FIXED_NOREPLACE) && !is_free(hint, size))
        return -EEXIST;
    if (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE))
        return is_agents(hint, hint + size) ? -ENOMEM : map_at(hint, size, call, 0);
    if (hint >= 0x10000 && !overlaps(hint, hint + size, RF_MODULES, RF_MODULES_END) &&
        is_free(PAGE_DOWN(hint), size)) {
        long result = map_at(PAGE_DOWN(hint), size, call, MAP_FIXED_NOREPLACE);
        if (result != -EEXIST)
            return result;
    }
    uint64_t start = place_module(call, size) ?: place(size, flags);
    if (!start)
        return -ENOMEM;
    return can_be_spare(call) ? map_spare(start, size, call) : map_at(start, size, call, MAP_FIXED);
}

/* The spare stack that [start, end) is part of. */
static struct range *spare_stack(uint64_t start, uint64_t end)
{
    struct range *spare = is_stack(start) ? range_set_find(&spares, start, end) : NULL;
    return spare && spare->start <= start && end <= spare->end ? spare : NULL;
}

static bool is_valid_range(uint64_t start, uint64_t size)
{
    return start % RF_PAGE == 0 && start < USER_SPACE_END && size <= USER_SPACE_END - start &&
           !is_agents(start, start + size);
}

long on_munmap(struct call *call)
{
    uint64_t start = call->arg[0], end = start + PAGE_UP(call->arg[1]);
    if (!is_valid_range(start, call->arg[1]) || start == end)
        return -EINVAL;
    const struct range *stack = spare_stack(start, end);
    if (stack && stack->start == start && stack->end == end) {
        range_set_remove(&claimed, start, end);
        range_set_add(&abandoned, start, end);
        return 0;
    }
    /* A signal stack from before the snapshot: nothing will look at it again. */
    if (is_stack(start) && range_set_find(&original, start, end))
        return 0;
    record_event(RF_EVENT_FREE, start, end - start);
    if (protect_original(MIN(past_guard(start), end - RF_PAGE), end, PROT_NONE))
        return 0;
    disturb(start, end);
    note_unmapped(start, end);
    return sys_forward(call);
}

static long set_guard(struct range *stack, uint64_t guard)
{
    if (stack->guard == guard)
        return 0;
    stack->guard = guard;
    remapped = true;
    SYS(mprotect, stack->start, guard, PROT_NONE);
    return SYS(mprotect, stack->start + guard, stack->end - stack->start - guard, READ_WRITE);
}

long on_mprotect(struct call *call)
{
    uint64_t start = call->arg[0], end = start + PAGE_UP(call->arg[1]), protection = call->arg[2];
    if (!is_valid_range(start, call->arg[1]))
        return start % RF_PAGE ? -EINVAL : -ENOMEM;
    struct range *stack = spare_stack(start, end);
    if (stack && stack->kind == PROT_NONE && protection == READ_WRITE && end == stack->end)
        return set_guard(stack, start - stack->start);
    if (stack && stack->kind == READ_WRITE && protection == PROT_NONE && start == stack->start)
        return set_guard(stack, end - start);
    if (protect_original(start, end, protection))
        return 0;
    disturb(start, end);
    long result = sys_forward(call);
    if (result == 0 && start < end)
        note_protection(start, end, protection);
    return result;
}

long on_mremap(struct call *call)
{
    uint64_t from = call->arg[0], old_size = PAGE_UP(call->arg[1]), size = PAGE_UP(call->arg[2]);
    uint64_t flags = call->arg[3], to = flags & MREMAP_FIXED ? call->arg[4] : from;
    if (!is_valid_range(from, call->arg[1]) || !size || !is_valid_range(to, call->arg[2]))
        return -EINVAL;
    bool fits = size <= old_size || is_free(from + old_size, size - old_size);
    if (!(flags & MREMAP_FIXED) && (!fits || !old_size || (flags & MREMAP_DONTUNMAP))) {
        to = flags & MREMAP_MAYMOVE ? place(size, 0) : 0;
        flags |= MREMAP_FIXED;
        if (!to)
            return -ENOMEM;
    }
    disturb(from, from + old_size);
    disturb(to, to + size);
    long result = SYS(mremap, from, old_size, size, to == from ? 0 : flags, to);
    if (sys_failed(result))
        return result;
    if (to != from)
        record_event(RF_EVENT_FREE, from, old_size);
    if (!(flags & MREMAP_DONTUNMAP))
        note_unmapped(from, from + old_size);
    note_mapped(to, to + size);
    return result;
}

long on_madvise(struct call *call)
{
    uint64_t start = call->arg[0], end = start + PAGE_UP(call->arg[1]);
    int advice = (int)call->arg[2];
    if (!is_valid_range(start, call->arg[1]) || advice > MADV_DONTNEED_LOCKED || advice < 0 ||
        advice == MADV_WIPEONFORK) /* which would wipe the runners */
        return -EINVAL;
    /* The rest is only advice. So is discarding the unused end of a stack, as a thread ends. */
    if ((advice != MADV_DONTNEED && advice != MADV_REMOVE) || is_stack(start))
        return 0;
    if (range_set_find(&original, start, end) || is_heap(start, end))
        run_spoil();
    return sys_forward(call);
}

long on_brk(struct call *call)
{
    uint64_t wanted = call->arg[0], now = RF_BRK + brk_size;
    if (wanted < RF_BRK || wanted >= RF_STACKS || !memory_grow(&brk_area, RF_BRK, wanted))
        return (long)now;
    if (PAGE_UP(wanted) < PAGE_UP(now))
        memset((void *)PAGE_UP(wanted), 0, PAGE_UP(now) - PAGE_UP(wanted));
    brk_size = wanted - RF_BRK;
    return (long)wanted;
}
