#include "daemon/campaign/readout.h"

#include "daemon/trace/filter.h"
#include "schedules/goroutines.h"

#define TAIL_SIZE 4096
/* Arrivals by one thread at one site, and at all such sites together: the coldest come first. */
#define MAX_FAVOURED_HEAT 4096
#define MAX_FAVOURED_ARRIVALS 30000

_Static_assert((int)EVENT_FREE == RF_EVENT_FREE && (int)EVENT_EXIT == RF_EVENT_EXIT &&
                   (int)EVENT_ADOPT == RF_EVENT_ADOPT && (int)EVENT_READS == RF_READ &&
                   (int)EVENT_WRITES == RF_WRITE && (int)EVENT_LOCKED == RF_LOCKED &&
                   RF_PLACE_DESCRIPTOR >> 56 == LOCATION_DESCRIPTOR &&
                   RF_PLACE_SIGNAL >> 56 == LOCATION_SIGNAL,
               "the agent numbers them otherwise");

/* A runtime library's variables, or the control block at the top of a thread's stack. */
static bool is_runtime_data(const struct space *space, uint64_t address)
{
    if (address >= RF_STACKS && address < RF_MAPPINGS)
        return true;
    for (size_t i = 0; address < RF_MODULES_END && i < space->modules.len; i++)
        if (address >= space->modules.items[i].start && address < space->modules.items[i].image_end)
            return image_is_runtime(space->modules.items[i].module->image);
    return false;
}

static struct event convert(const struct space *space, const struct rf_event *raw)
{
    struct event event = {
        .address = raw->address,
        .site = raw->arrival ? space_site_id(space, raw->site) : 0,
        .size = raw->size,
        .arrival = raw->arrival,
        .caller = raw->caller,
        .before = raw->before,
        .after = raw->after,
        .thread = raw->thread,
        .kind = raw->kind,
        .flags = (raw->access & (RF_READ | RF_WRITE | RF_LOCKED)) |
                 (raw->in_handler ? EVENT_IN_HANDLER : 0) | (raw->own_stack ? EVENT_OWN_STACK : 0),
    };
    if (event.site && space->cache.shared->sites[raw->site].kind >= RF_SITE_SYSCALL)
        event.flags |= EVENT_IN_CALL | EVENT_IN_RUNTIME;
    if (event.site && (space->cache.shared->sites[raw->site].flags & RF_SITE_IN_RUNTIME))
        event.flags |= EVENT_IN_RUNTIME;
    if ((event.flags & EVENT_IN_RUNTIME) &&
        (is_runtime_data(space, location_address(event.address)) ||
         (space->cache.shared->sites[raw->site].go & RF_GO_MACHINERY)))
        event.flags |= EVENT_INTERNAL;
    return event;
}

void readout_trace(const struct engine *engine, struct trace *trace)
{
    const struct guest *guest = &engine->guest;
    const struct rf_result *result = engine_last_result(engine);
    size_t count = guest->arena.shared->event_count;
    count = MIN(count, RF_MAX_EVENTS);
    trace->events.len = trace->threads.len = 0;
    VEC_RESERVE(&trace->events, count);
    VEC_PUSH(&trace->threads, THREAD_MAIN);
    for (size_t i = 0; i < count; i++) {
        const struct rf_event raw = guest->arena.bulk->events[i];
        bool creates = raw.kind == RF_EVENT_CREATE;
        if (raw.kind >= RF_EVENT_COUNT || raw.thread >= trace->threads.len ||
            (creates && raw.size != trace->threads.len))
            break;
        if (creates)
            VEC_PUSH(&trace->threads, raw.address);
        trace->events.items[trace->events.len++] = convert(&guest->space, &raw);
        /* The tools around the user's own program are not what is being tested. */
        if (raw.in_tool && (result->flags & RF_RAN_OWN_PROGRAM))
            trace->events.items[trace->events.len - 1].flags |= EVENT_INTERNAL;
    }
    goroutines_separate(trace);
    trace->duration_ns = result->now_ns;
    trace->longest_wait_ns = result->longest_wait_ns;
    trace->is_sampled =
        result->flags & (RF_SAMPLED | (result->flags & RF_RAN_OWN_PROGRAM ? 0 : RF_SAMPLED_TOOL));
}

static struct point convert_point(const struct space *space, struct rf_point point)
{
    return (struct point){ point.thread, space_site_id(space, point.site), point.arrival };
}

void readout_walk(const struct engine *engine, struct plan *plan)
{
    const struct space *space = &engine->guest.space;
    size_t count = engine->guest.arena.shared->walked_count;
    plan->slowdowns.len = 0;
    for (size_t i = 0; i < MIN(count, RF_MAX_WALK_HOLDS); i++) {
        const struct rf_slowdown raw = engine->guest.arena.shared->walked[i];
        VEC_PUSH(&plan->slowdowns, (struct slowdown){ .at = convert_point(space, raw.at),
                                                      .until = MIN(raw.until, UNTIL_STOPS),
                                                      .other = convert_point(space, raw.other),
                                                      .limit_ns = raw.limit_ns });
    }
}

void readout_choices(const struct engine *engine, const struct rf_result *result,
                     choice_list *choices)
{
    size_t first = MIN(result->first_choice, RF_MAX_CHOICES);
    choices->len = 0;
    for (size_t i = first; i < MIN(first + result->choices, RF_MAX_CHOICES); i++) {
        const struct rf_choice raw = engine->guest.arena.bulk->choices[i];
        VEC_PUSH(choices, (struct choice){ raw.state, raw.enabled, raw.chosen % WALK_MAX_THREADS,
                                           raw.stays });
    }
}

void readout_deaths(const struct engine *engine, struct setting *setting)
{
    const struct rf_shared *shared = engine->guest.arena.shared;
    size_t count = shared->death_count;
    setting->deaths.len = 0;
    for (size_t i = 0; i < MIN(count, SCHEDULE_MAX_DEATHS); i++)
        VEC_PUSH(&setting->deaths, shared->deaths[i] ?: THREAD_MAIN);
}

bool readout_yields(const struct engine *engine, struct setting *setting)
{
    const struct rf_shared *shared = engine->guest.arena.shared;
    size_t before = setting->yields.len, count = shared->wanted_count;
    for (size_t i = 0; i < MIN(count, RF_MAX_LISTED); i++) {
        const struct rf_yield wanted = shared->wanted[i];
        site_id site = space_site_id(&engine->guest.space, wanted.site);
        VEC_EACH(known, &setting->yields)
            site = known->site == site ? 0 : site;
        if (site && wanted.period && setting->yields.len < SCHEDULE_MAX_SITES)
            VEC_PUSH(&setting->yields, (struct yield_site){ site, wanted.period, wanted.tick_ns });
    }
    return setting->yields.len > before;
}

struct output readout_output(const struct engine *engine, int stream)
{
    uint64_t len = engine->guest.arena.shared->output_bytes[stream];
    return (struct output){ (const char *)engine->guest.arena.bulk->output[stream],
                            MIN(len, RF_MAX_OUTPUT) };
}

static char *copy_tail(const struct engine *engine, int stream, uint64_t most)
{
    uint64_t size = subject_needs_output(engine->subject) ? RF_MAX_OUTPUT : RF_OUTPUT_TAIL;
    uint64_t end = engine->guest.arena.shared->output_bytes[stream], len = MIN(end, most);
    char *tail = must_alloc(len + 1, 1);
    for (uint64_t i = 0; i < len; i++)
        tail[i] = (char)(engine->guest.arena.bulk->output[stream][(end - len + i) % size] ?: '?');
    return tail;
}

char *readout_tail(const struct engine *engine, int stream)
{
    return copy_tail(engine, stream, TAIL_SIZE);
}

char *readout_long_tail(const struct engine *engine, int stream)
{
    return copy_tail(engine, stream, RF_OUTPUT_TAIL);
}

bool readout_cannot_copy_up(const char *program, int call_number, struct error *err)
{
    AUTO_FREE char *call = filter_syscall_name(call_number);
    return fail(err,
                "%s changes a file of another user or group (by the call %s), which its overlay "
                "cannot copy; with RACEFUZZ_NO_OVERLAY=1 it changes the real files",
                program, call);
}

bool readout_refusal(const struct engine *engine, struct error *err)
{
    const char *program = engine->subject->target->argv.items[0];
    AUTO_FREE char *call = filter_syscall_name((int)engine->ending.detail);
    switch (engine->ending.code) {
    case RF_NO_ROW:
        return fail(err, "%s makes the system call %s, which the serial engine does not support",
                    program, call);
    case RF_ODD_CLONE:
        return fail(err,
                    "%s makes a process that shares its memory or descriptors (clone), which the "
                    "serial engine does not support",
                    program);
    case RF_NEVER_LISTENS:
        return fail(
            err,
            "%s ended or went idle without listening on a socket, so --client was never started",
            program);
    case RF_TOO_MANY_PROCESSES:
        return fail(err, "%s has more processes than racefuzz can follow (%d at once)", program,
                    RF_MAX_PROCESSES);
    case RF_CANNOT_COPY_UP:
        return readout_cannot_copy_up(program, (int)engine->ending.detail, err);
    case RF_WAITS_OUTSIDE:
        return fail(
            err, "%s waits on a socket for another process, which the serial engine cannot control",
            program);
    case RF_TOO_MANY_THREADS:
        return fail(err, "%s has more threads than racefuzz can follow (%d at once)", program,
                    RF_MAX_THREADS);
    case RF_WATCHES_PROCESS:
        return fail(
            err, "%s reads another process's state in /proc, which the serial engine cannot give",
            program);
    case RF_NO_ROOM:
        return fail(err, "%s has made more calls of %s than the serial engine has room for",
                    program, call);
    case RF_TOO_MANY_MAPPINGS:
        return fail(err, "%s has more memory mappings than the kernel allows by default", program);
    default:
        return fail(err, "%s writes more than the %d MiB that --check and --fail-on can take",
                    program, RF_MAX_OUTPUT >> 20);
    }
}

static bool is_clients_alone(const struct guest *guest, remote_addr address)
{
    VEC_EACH(member, &guest->others)
        if (!(*member)->is_client && member_module_at(*member, &guest->space, address))
            return false;
    return !member_module_at(&guest->runner, &guest->space, address);
}

void readout_set_tripwires(struct engine *engine)
{
    struct guest *guest = &engine->guest;
    AUTO_VEC address_list frontier = { 0 };
    translator_take_frontier(guest->translator, &frontier);
    VEC_EACH(address, &frontier)
        VEC_PUSH(&guest->frontier, *address);
    size_t kept = 0;
    VEC_EACH(address, &guest->frontier) {
        if (translator_has_run(guest->translator, *address))
            patcher_clear_tripwire(guest->patcher, *address);
        else
            guest->frontier.items[kept++] = *address;
    }
    guest->frontier.len = kept;
    /* A client is started anew for every run, and new code in it is not worth patching it for. */
    VEC_EACH(address, &frontier)
        if (!engine->subject->target->client || !is_clients_alone(guest, *address))
            patcher_set_tripwire(guest->patcher, *address);
}

void readout_favour_sites(struct engine *engine, const struct survey *survey)
{
    struct space *space = &engine->guest.space;
    AUTO(map_free) struct map heat = { 0 };
    VEC_EACH(step, &survey->steps) {
        uint64_t *most = step_matters(step) ? map_slot(&heat, step->event.site) : NULL;
        if (most)
            *most = MAX(*most, step->event.arrival);
    }
    size_t room = MAX_FAVOURED_ARRIVALS;
    for (uint64_t limit = 16; limit <= MAX_FAVOURED_HEAT; limit *= 4) {
        MAP_EACH(entry, &heat) {
            if (!entry->value || entry->value > MIN(limit, room))
                continue;
            space->cache.shared->sites[space_site_index(space, entry->key)].flags |= RF_SITE_SHARED;
            room -= entry->value;
            entry->value = 0;
        }
    }
}
