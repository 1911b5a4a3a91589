#include "schedules/goroutines.h"

#include "schedules/base/map.h"

/* Ordering costs the square of the actors. Further goroutines count as their threads. */
#define MAX_GOROUTINES 1024

/* Go reuses a goroutine's record, so one address has many lives. */
struct life {
    uint32_t spawned_at; /* 1 + an event's index; 0 if that was not seen */
    uint32_t parent;     /* 1 + a life's index, or 0 */
    uint32_t actor;      /* an index in trace.threads, or 0 */
    bool has_run, is_programs;
};

/* Lives are named by 1 + their index. */
struct carrier {
    uint64_t address;
    uint32_t last_of_program;
    bool is_on_system_stack;
};

struct census {
    VEC(struct life) lives;
    struct map life_at;
    struct carrier *carriers;
    uint32_t *life_of; /* for each event */
};

static void census_free(struct census *census)
{
    VEC_FREE(&census->lives);
    map_free(&census->life_at);
    free(census->carriers);
    free(census->life_of);
}

static uint32_t current_life(struct census *census, uint64_t address)
{
    uint64_t *number = map_slot(&census->life_at, address);
    if (!*number) {
        VEC_PUSH(&census->lives, (struct life){ 0 });
        *number = census->lives.len;
    }
    return (uint32_t)*number;
}

/* Spawning happens on the thread's system stack, and shows as several stores. */
static void note_spawn(struct census *census, const struct event *event, uint32_t index)
{
    uint32_t number = current_life(census, event->address);
    if (census->lives.items[number - 1].has_run) {
        *map_slot(&census->life_at, event->address) = 0;
        number = current_life(census, event->address);
    }
    census->lives.items[number - 1] =
        (struct life){ index + 1, census->carriers[event->thread].last_of_program, 0, false,
                       false };
}

static void note_work(struct census *census, struct trace *trace, uint32_t index, size_t limit)
{
    const struct event *event = &trace->events.items[index];
    struct carrier *carrier = &census->carriers[event->thread];
    uint32_t number = census->life_of[index] = current_life(census, carrier->address);
    struct life *life = &census->lives.items[number - 1];
    life->has_run = true;
    if (!life->is_programs && !carrier->is_on_system_stack && event->site &&
        !(event->flags & EVENT_IN_RUNTIME)) {
        thread_id first_carrier = trace->threads.items[event->thread];
        life->is_programs = true;
        life->actor = trace->threads.len < limit ? (uint32_t)trace->threads.len : 0;
        if (life->actor)
            VEC_PUSH(&trace->threads, first_carrier);
    }
    if (life->is_programs)
        carrier->last_of_program = number;
}

static void take_census(struct census *census, struct trace *trace)
{
    size_t limit = trace->threads.len + MAX_GOROUTINES;
    for (uint32_t i = 0; i < trace->events.len; i++) {
        const struct event *event = &trace->events.items[i];
        struct carrier *carrier = &census->carriers[event->thread];
        bool is_threads_own = event->kind == EVENT_CREATE || event->kind == EVENT_END ||
                              (event->flags & EVENT_IN_HANDLER);
        if (event->kind == EVENT_ADOPT)
            *carrier = (struct carrier){ event->address, carrier->last_of_program, event->size };
        else if (event->kind == EVENT_SPAWN && event->address)
            note_spawn(census, event, i);
        else if (carrier->address && !is_threads_own)
            note_work(census, trace, i, limit);
    }
}

static void give_to(struct event *event, uint32_t actor)
{
    event->carrier = event->thread + 1;
    event->thread = actor;
}

static void add_creations(const struct census *census, struct trace *trace)
{
    VEC_EACH(life, &census->lives) {
        uint32_t parent = life->parent ? census->lives.items[life->parent - 1].actor : 0;
        if (!life->actor || !parent)
            continue;
        struct event *event = &trace->events.items[life->spawned_at - 1];
        event->kind = EVENT_CREATE;
        event->size = life->actor;
        give_to(event, parent);
    }
}

static bool has_goroutines(const struct trace *trace)
{
    VEC_EACH(event, &trace->events)
        if (event->kind == EVENT_ADOPT || event->kind == EVENT_SPAWN)
            return true;
    return false;
}

void goroutines_separate(struct trace *trace)
{
    if (!has_goroutines(trace))
        return;
    AUTO(census_free)
    struct census census = { .carriers = must_alloc(trace->threads.len, sizeof *census.carriers),
                             .life_of = must_alloc(trace->events.len, sizeof *census.life_of) };
    take_census(&census, trace);
    add_creations(&census, trace);
    size_t kept = 0;
    for (size_t i = 0; i < trace->events.len; i++) {
        struct event event = trace->events.items[i];
        const struct life *life =
            census.life_of[i] ? &census.lives.items[census.life_of[i] - 1] : NULL;
        if (life && life->actor)
            give_to(&event, life->actor);
        bool is_runtimes = life && event.kind == EVENT_ACCESS &&
                           (!life->is_programs || (event.flags & EVENT_INTERNAL));
        if (event.kind != EVENT_ADOPT && event.kind != EVENT_SPAWN && !is_runtimes)
            trace->events.items[kept++] = event;
    }
    trace->events.len = kept;
}
