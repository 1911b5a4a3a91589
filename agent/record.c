#include "agent/record.h"

#include "agent/goroutine.h"
#include "agent/memory.h"
#include "agent/process.h"
#include "agent/run.h"

/* While the log is shorter than `events`, a thread's first `arrivals` at a site are all logged.
 * Sites known to conflict, locked instructions and calls get the second figure. */
static const struct {
    uint32_t events, arrivals, arrivals_if_shared;
} allowances[] = {
    { 40000, 1024, 16384 },
    { 100000, 8, 4096 },
    { 300000, 2, 512 },
    { RF_MAX_EVENTS / 2, 1, 16 },
};

/* Past its allowance a site is logged again after up to this many times its count. */
#define MAX_GAP 4
/* In a long log, hundreds of threads that each pass a site once must not crowd out the rest. */
#define MAX_LATE_LOGS 4

static struct rf_event *unsettled;
static uint64_t unsettled_at;
static RUN uint64_t dither;
static RUN uint32_t tool_events;

void record_start(void)
{
    if (!(run_flags & RF_PLAN_RECORD))
        return;
    shared.event_count = 0;
    for (uint32_t i = 0; i < shared.site_count; i++)
        SCRATCH->sites[i].late_logs = 0;
}

bool record_is_due(const struct rf_site *site, struct tally *tally, bool first_in_turn)
{
    uint32_t logged =
        self->process->is_tool ? shared.event_count : shared.event_count - tool_events;
    if (site->go == (RF_GO_CODE | RF_GO_MACHINERY) && site->kind < RF_SITE_SYSCALL) {
        tally->next_logged = NEVER;
        return false;
    }
    /* What a thread does just after others have run is what a race is made of. */
    if (tally->count < tally->next_logged)
        return first_in_turn && logged < allowances[2].events && tally->count <= UINT32_MAX;
    bool matters = (site->flags & RF_SITE_SHARED) || (site->access & RF_LOCKED) ||
                   site->kind >= RF_SITE_SYSCALL || (site->go & RF_GO_SPAWNS);
    uint64_t allowed = 0;
    for (size_t i = 0; !allowed && i < COUNT_OF(allowances); i++)
        if (logged < allowances[i].events)
            allowed = matters ? allowances[i].arrivals_if_shared : allowances[i].arrivals;
    tally->next_logged = tally->count + 1;
    if (tally->count >= allowed) {
        tally->next_logged += mix_below(&dither, 1 + tally->count * (matters ? 1 : MAX_GAP));
        /* A wrapper's loops, or the loader's, do not make the program's own run a long one. */
        if (matters || self->process->has_rivals_within)
            run_result.flags |= self->process->is_tool ? RF_SAMPLED_TOOL : RF_SAMPLED;
    }
    if (!matters && logged >= allowances[2].events &&
        SCRATCH->sites[tally->site].late_logs++ >= MAX_LATE_LOGS)
        return false;
    return tally->count <= UINT32_MAX;
}

static struct rf_event *append(enum rf_event_kind kind, uint64_t address, uint64_t size)
{
    /* The last part of the log is kept for the events that give it its structure. */
    uint32_t room = kind <= RF_EVENT_FREE ? RF_MAX_EVENTS / 8 * 7 : RF_MAX_EVENTS;
    if (!(run_flags & RF_PLAN_RECORD) || shared.event_count >= room)
        return NULL;
    struct rf_event *event = &BULK->events[shared.event_count++];
    tool_events += self->process->is_tool;
    *event = (struct rf_event){
        .address = kind == RF_EVENT_CREATE ? address : memory_location(address),
        .size = (uint32_t)MIN(size, UINT32_MAX),
        .site = self->site,
        .arrival = (uint32_t)self->arrival,
        .caller = shared.slots.caller,
        .thread = self->index,
        .kind = kind,
        .in_handler = self->handler_depth > 0,
        .in_tool = self->process->is_tool,
    };
    return event;
}

struct rf_event *record_event(enum rf_event_kind kind, uint64_t address, uint64_t size)
{
    if ((run_flags & RF_PLAN_RECORD) &&
        (shared.sites[self->site].go & ~RF_GO_LOCKS) == RF_GO_CODE &&
        self->goroutine != goroutine_address()) {
        self->goroutine = goroutine_address();
        append(RF_EVENT_ADOPT, self->goroutine, goroutine_is_system());
    }
    return append(kind, address, size);
}

static void read_value(const struct rf_event *event, uint64_t address, uint32_t *to)
{
    sys_copy(to, (const void *)address, MIN(event->size, sizeof *to));
}

void record_access(uint64_t address, uint64_t size, enum rf_access access, bool own_stack)
{
    if (!memory_may_conflict(address))
        return;
    const struct rf_site *site = &shared.sites[self->site];
    if (site->go & RF_GO_SPAWNS) {
        record_event(RF_EVENT_SPAWN, self->regs.r[site->base], 0);
        return;
    }
    if (goroutine_works_for_runtime(site, address))
        return;
    struct rf_event *event = record_event(RF_EVENT_ACCESS, address, size);
    if (!event)
        return;
    event->access = access;
    event->own_stack = own_stack;
    if (RF_PLACE_KIND(address) || size > sizeof(uint64_t))
        return;
    read_value(event, address, &event->before);
    unsettled_at = address;
    event->after = event->before;
    if (access & RF_WRITE)
        unsettled = event;
}

void record_settle(void)
{
    if (unsettled)
        read_value(unsettled, unsettled_at, &unsettled->after);
    unsettled = NULL;
}
