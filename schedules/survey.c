#include "schedules/survey.h"

#define MAX_LOOK_BACK 512

/* What is known of a thread while its events go by. */
struct thread_cursor {
    uint32_t last_step, last_data, first_buffered;
    uint32_t caller;
    bool is_in_call; /* it has taken a step since it last ran its own code */
};

struct builder {
    const struct trace *trace;
    struct survey *survey;
    struct locks locks;
    struct conflicts conflicts;
    uint32_t *step_of; /* for each event */
    struct thread_cursor *cursors;
};

static void builder_free(struct builder *builder)
{
    locks_free(&builder->locks);
    conflicts_free(&builder->conflicts);
    free(builder->step_of);
    free(builder->cursors);
}

static void number_steps(struct builder *builder)
{
    const struct lock_note *notes = builder->locks.notes.items;
    uint32_t *step_of = builder->step_of, count = 0;
    for (size_t i = 0; i < builder->trace->events.len; i++) {
        if (!builder->conflicts.rivals.items[i])
            continue;
        step_of[i] = true;
        if (notes[i].section != LOCKS_NONE)
            step_of[notes[i].section] = true;
        if (notes[i].section != LOCKS_NONE && notes[notes[i].section].release != LOCKS_NONE)
            step_of[notes[notes[i].section].release] = true;
    }
    VEC_EACH(pair, &builder->conflicts.pairs)
        for (int i = 0; i < INSTANCE_COUNT; i++)
            step_of[pair->instances[i].earlier] = step_of[pair->instances[i].later] = true;
    VEC_EACH(seen, &builder->conflicts.reads_from)
        step_of[seen->earlier] = step_of[seen->later] = true;
    VEC_EACH(nesting, &builder->locks.nestings)
        step_of[nesting->acquire] = true;
    for (size_t i = 0; i < builder->trace->events.len; i++)
        step_of[i] = step_of[i] ? count++ : SURVEY_NONE;
    VEC_RESERVE(&builder->survey->steps, count);
}

static uint32_t step_or_none(const struct builder *builder, uint32_t event)
{
    return event == LOCKS_NONE ? SURVEY_NONE : builder->step_of[event];
}

static void add_step(struct builder *builder, uint32_t index, struct thread_cursor *cursor)
{
    struct survey *survey = builder->survey;
    const struct lock_note *note = &builder->locks.notes.items[index];
    const struct event *event = &builder->trace->events.items[index];
    uint32_t number = (uint32_t)survey->steps.len;
    struct step *step = VEC_PUSH(
        &survey->steps,
        (struct step){
            .event = *event,
            .role = note->role,
            .locks = note->held,
            .rivals = builder->conflicts.rivals.items[index],
            .acquire = step_or_none(builder, note->section),
            .release =
                note->section == LOCKS_NONE
                    ? SURVEY_NONE
                    : step_or_none(builder, builder->locks.notes.items[note->section].release),
            .previous = cursor->last_data,
            .next = SURVEY_NONE,
            .buffered = event_writes(event) ? SURVEY_NONE : cursor->first_buffered,
        });
    cursor->last_step = number;
    bool is_small_in_runtime =
        (event->flags & (EVENT_IN_RUNTIME | EVENT_IN_CALL)) == EVENT_IN_RUNTIME &&
        event->size <= sizeof(uint64_t);
    step->is_inner = is_small_in_runtime && cursor->is_in_call && cursor->caller == event->caller &&
                     step->role != LOCK_ACQUIRE;
    cursor->is_in_call =
        (event->flags & EVENT_IN_RUNTIME) && (step_matters(step) || step->is_inner);
    cursor->caller = event->caller;
    if (!step_matters(step) || step->role != LOCK_UNRELATED)
        return;
    if (cursor->last_data != SURVEY_NONE)
        survey->steps.items[cursor->last_data].next = number;
    cursor->last_data = number;
    if (event_writes(event) && cursor->first_buffered == SURVEY_NONE &&
        event->size <= sizeof(uint64_t) && !(event->flags & (EVENT_LOCKED | EVENT_IN_CALL)))
        cursor->first_buffered = number;
}

static void add_event(struct builder *builder, uint32_t index)
{
    struct survey *survey = builder->survey;
    const struct event *event = &builder->trace->events.items[index];
    struct thread_cursor *cursor = &builder->cursors[event->thread];
    struct step *last =
        cursor->last_step == SURVEY_NONE ? NULL : &survey->steps.items[cursor->last_step];
    if (last && !last->after.site &&
        (last->event.site != event->site || last->event.arrival != event->arrival))
        last->after = trace_point(builder->trace, event);
    if (event->kind != EVENT_ACCESS || (event->flags & (EVENT_LOCKED | EVENT_IN_CALL)))
        cursor->first_buffered = SURVEY_NONE;
    cursor->is_in_call &= !!(event->flags & EVENT_IN_RUNTIME);
    if (!survey->groups.items[event->thread] && !(event->flags & EVENT_IN_RUNTIME))
        survey->groups.items[event->thread] = event->site;
    survey->has_goroutines |= event->carrier != 0;
    survey->has_holds |= event->kind == EVENT_HELD;
    if (event->kind == EVENT_HELD)
        survey->after_holds = (uint32_t)survey->steps.len;
    if (event->kind == EVENT_EXIT && event->size > 0)
        survey->early_exit = trace_point(builder->trace, event);
    if (builder->step_of[index] != SURVEY_NONE)
        add_step(builder, index, cursor);
}

static struct conflict renumber(const struct builder *builder, struct conflict conflict)
{
    return (struct conflict){ builder->step_of[conflict.earlier],
                              builder->step_of[conflict.later] };
}

static void add_relations(struct builder *builder)
{
    struct survey *survey = builder->survey;
    VEC_EACH(pair, &builder->conflicts.pairs) {
        for (int i = 0; i < INSTANCE_COUNT; i++)
            pair->instances[i] = renumber(builder, pair->instances[i]);
        VEC_PUSH(&survey->pairs, *pair);
    }
    VEC_EACH(nesting, &builder->locks.nestings)
        VEC_PUSH(&survey->nestings, (struct nesting){ nesting->outer, nesting->inner,
                                                      builder->step_of[nesting->acquire] });
    VEC_EACH(seen, &builder->conflicts.reads_from) {
        struct conflict steps = renumber(builder, *seen);
        const struct step *write = &survey->steps.items[steps.earlier],
                          *read = &survey->steps.items[steps.later];
        if (!step_matters(read))
            continue;
        VEC_PUSH(&survey->reads_from, steps);
        survey->behaviour += mix64(event_place(&write->event) * 3 + event_place(&read->event) +
                                   read->event.arrival * MIX_GOLDEN + write->event.arrival);
    }
    /* What a thread did at all counts too: a read that saw no other's write may still take another
     * path. */
    VEC_EACH(step, &survey->steps)
        if (step->rivals && !(step->event.flags & EVENT_INTERNAL))
            survey->behaviour += event_place(&step->event);
}

void survey_make(struct survey *survey, const struct trace *trace, uint64_t seed)
{
    AUTO(builder_free) struct builder builder = { .trace = trace, .survey = survey };
    *survey = (struct survey){ .duration_ns = trace->duration_ns,
                               .longest_wait_ns = trace->longest_wait_ns,
                               .is_sampled = trace->is_sampled };
    locks_find(&builder.locks, trace);
    conflicts_find(&builder.conflicts, trace, seed);
    builder.step_of = must_alloc(trace->events.len, sizeof *builder.step_of);
    builder.cursors = must_alloc(trace->threads.len, sizeof *builder.cursors);
    for (size_t i = 0; i < trace->threads.len; i++) {
        builder.cursors[i] = (struct thread_cursor){ .last_step = SURVEY_NONE,
                                                     .last_data = SURVEY_NONE,
                                                     .first_buffered = SURVEY_NONE };
        VEC_PUSH(&survey->threads, trace->threads.items[i]);
        VEC_PUSH(&survey->groups, 0);
    }
    number_steps(&builder);
    for (uint32_t i = 0; i < trace->events.len; i++)
        add_event(&builder, i);
    add_relations(&builder);
}

void survey_free(struct survey *survey)
{
    VEC_FREE(&survey->steps);
    VEC_FREE(&survey->pairs);
    VEC_FREE(&survey->reads_from);
    VEC_FREE(&survey->nestings);
    VEC_FREE(&survey->threads);
    VEC_FREE(&survey->groups);
}

static bool share_lock(const struct survey *survey, struct conflict conflict)
{
    return survey->steps.items[conflict.earlier].locks & survey->steps.items[conflict.later].locks;
}

uint32_t survey_hold_step(const struct survey *survey, struct conflict conflict)
{
    uint32_t acquire = survey->steps.items[conflict.earlier].acquire;
    return share_lock(survey, conflict) && acquire != SURVEY_NONE ? acquire : conflict.earlier;
}

/* While a goroutine is held, the one that came after it on its thread must go to another, and
 * arrivals there count from nothing. */
static struct point point_elsewhere(const struct survey *survey, uint32_t held, uint32_t wanted)
{
    const struct event *event = &survey->steps.items[wanted].event;
    struct point point = { THREAD_ANY, event->site, 1 };
    for (uint32_t i = wanted - MIN(wanted - held, MAX_LOOK_BACK); i < wanted; i++) {
        const struct event *before = &survey->steps.items[i].event;
        point.arrival += before->site == event->site && before->thread == event->thread;
    }
    return point;
}

struct slowdown survey_reverse(const struct survey *survey, struct conflict conflict,
                               uint64_t limit_ns)
{
    uint32_t release = survey->steps.items[conflict.later].release;
    struct slowdown slowdown = { .at = survey_point(survey, survey_hold_step(survey, conflict)),
                                 .limit_ns = limit_ns };
    uint32_t last =
        share_lock(survey, conflict) && release != SURVEY_NONE ? release : conflict.later;
    struct point other = survey_point(survey, last);
    if (other.thread == slowdown.at.thread && survey->steps.items[conflict.earlier].event.thread !=
                                                  survey->steps.items[conflict.later].event.thread)
        other = point_elsewhere(survey, conflict.earlier, last);
    /* A thread's own signal handler runs when its hold ends. */
    if (other.thread != slowdown.at.thread) {
        slowdown.until = UNTIL_PASSES;
        slowdown.other = other;
    }
    return slowdown;
}
