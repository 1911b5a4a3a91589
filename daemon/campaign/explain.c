#include "daemon/campaign/explain.h"

#include "schedules/story.h"

struct telling {
    const struct bench *bench;
    const struct trace *trace;
    const struct story *story;
    call_stack *stacks; /* one for each of the story's moments */
};

static void telling_free(struct telling *telling)
{
    for (size_t i = 0; i < telling->story->moments.len; i++)
        call_stack_free(&telling->stacks[i]);
    free(telling->stacks);
}

static void take_stack(void *context, size_t index)
{
    struct telling *telling = context;
    if (!telling->stacks[index].len)
        inspector_unwind(telling->bench->inspector, telling->bench->engine, 0,
                         &telling->stacks[index]);
}

static const struct event *event_of(const struct telling *telling, size_t moment)
{
    return &telling->trace->events.items[telling->story->moments.items[moment].event];
}

static bool take_stacks(struct telling *telling, const struct plan *plan, struct error *err)
{
    const struct bench *bench = telling->bench;
    AUTO_VEC VEC(struct point) marks = { 0 };
    for (size_t i = 0; i < telling->story->moments.len; i++)
        VEC_PUSH(&marks, trace_point(telling->trace, event_of(telling, i)));
    struct batch batch = { .setting = bench->setting,
                           .orders = &(struct order){ .plan = plan, .flags = RF_PLAN_MARKS },
                           .count = 1,
                           .timeout_ns = bench->timeout_ns,
                           .marks = marks.items,
                           .mark_count = marks.len,
                           .on_mark = take_stack,
                           .context = telling };
    if (marks.len && !engine_run(bench->engine, &batch, err))
        return false;
    for (size_t i = 0; i < marks.len; i++)
        if (!telling->stacks[i].len && marks.items[i].site)
            inspector_locate(bench->inspector, bench->engine, marks.items[i].site,
                             &telling->stacks[i]);
    return true;
}

static const char *verb_for(const struct event *event, bool is_lock, bool to_come)
{
    static const char *const verbs[][2] = {
        { "reads", "reading" },     { "writes", "writing" },
        { "updates", "updating" },  { "locks", "locking" },
        { "unlocks", "unlocking" }, { "frees", "freeing" },
        { "uses", "using" },        { "opens or closes", "opening or closing" },
    };
    size_t verb = !event_writes(event) ? 0 : event->flags & EVENT_READS ? 2 : 1;
    if (event->kind == EVENT_FREE)
        verb = 5;
    else if (location_kind(event->address) == LOCATION_DESCRIPTOR)
        verb = event_writes(event) ? 7 : 6;
    else if (is_lock && event_writes(event))
        verb = event->after ? 3 : 4;
    return verbs[verb][to_come];
}

static char *describe_event(const struct telling *telling, const struct event *event, bool is_lock,
                            bool to_come)
{
    AUTO_FREE char *name = inspector_name_location(
        telling->bench->inspector, telling->bench->engine, event->address, event->size);
    return must_format("%s `%s`%s", verb_for(event, is_lock, to_come), name,
                       event->flags & EVENT_IN_HANDLER ? " in a signal handler" : "");
}

static char *describe_moment(const struct telling *telling, const struct plan *plan, size_t index)
{
    const struct moment *moment = &telling->story->moments.items[index];
    const struct event *event = event_of(telling, index);
    if (event->kind != EVENT_HELD)
        return describe_event(telling, event, moment->is_lock, false);
    const char *buffering =
        event->size < plan->slowdowns.len && plan->slowdowns.items[event->size].buffered.site
            ? ", its stores still buffered"
            : "";
    struct event postponed = *event;
    postponed.size = event->before;
    if (moment->postponed != STORY_NONE)
        postponed = telling->trace->events.items[moment->postponed];
    if (!postponed.address)
        return must_format("held here%s", buffering);
    AUTO_FREE char *action = describe_event(telling, &postponed, moment->is_lock, true);
    return must_format("held before %s%s", action, buffering);
}

static struct place place_of(const struct telling *telling, const struct plan *plan, size_t moment)
{
    struct place place = { .thread = trace_point(telling->trace, event_of(telling, moment)).thread,
                           .detail = describe_moment(telling, plan, moment) };
    call_stack_copy(&place.stack, &telling->stacks[moment]);
    return place;
}

static struct place failing_place(const struct place *thread, const struct failure *failure)
{
    const char *what = failure->kind == FAILURE_CRASH  ? "crashes"
                       : failure->kind == FAILURE_HANG ? "never gets further"
                                                       : "fails";
    struct place place = { .thread = thread->thread,
                           .detail = must_strdup(thread->detail ? thread->detail : what) };
    call_stack_copy(&place.stack, &thread->stack);
    return place;
}

static void explain_hold(const struct telling *telling, const struct plan *plan,
                         const struct told_hold *hold, const struct failure *failure,
                         struct finding *finding, struct map *race)
{
    struct explained_slowdown slowdown = { .held = place_of(telling, plan, hold->held) };
    if (hold->overtaker != STORY_NONE) {
        slowdown.overtaken_by = place_of(telling, plan, hold->overtaker);
        *map_slot(race, mix64(event_of(telling, hold->overtaker)->address) | 1) = true;
    } else if (!hold->ended && failure->threads.len) {
        slowdown.overtaken_by = failing_place(&failure->threads.items[0], failure);
    }
    slowdown.was_overtaken = slowdown.overtaken_by.detail != NULL;
    *map_slot(race, (diagnose_hash_function(&slowdown.held.stack) +
                     diagnose_hash_function(&slowdown.overtaken_by.stack)) |
                        1) = true;
    VEC_PUSH(&finding->slowdowns, slowdown);
}

void explain_add_last_steps(const struct failure *failure, struct finding *finding)
{
    bool is_stuck = failure->kind == FAILURE_DEADLOCK || failure->kind == FAILURE_HANG;
    for (size_t i = 0; i < MIN(failure->threads.len, is_stuck ? 3 : 1); i++) {
        const struct place *thread = &failure->threads.items[i];
        const struct frame *frame = call_stack_own_frame(&thread->stack);
        if (i > 0 && (!thread->detail || strstr(thread->detail, " to end")))
            break;
        if (strcmp(thread->state, "exiting") == 0 && (!frame || !frame->line))
            break;
        struct place step = failing_place(thread, failure);
        struct place *last =
            finding->steps.len ? &finding->steps.items[finding->steps.len - 1] : NULL;
        if (!is_stuck && last && last->thread == step.thread &&
            diagnose_hash_place(&last->stack) == diagnose_hash_place(&step.stack)) {
            AUTO_FREE char *first = last->detail;
            last->detail = must_format("%s, %s", first, step.detail);
            place_free(&step);
        } else {
            VEC_PUSH(&finding->steps, step);
        }
    }
}

bool explain(const struct bench *bench, const struct plan *plan, const struct trace *trace,
             const struct failure *failure, struct finding *finding, struct map *race,
             struct error *err)
{
    AUTO(story_free) struct story story = { 0 };
    story_tell(&story, trace, failure->kind == FAILURE_HEAP ? failure->ending.object : 0);
    AUTO(telling_free)
    struct telling telling = { bench, trace, &story,
                               must_alloc(story.moments.len, sizeof(call_stack)) };
    if (!take_stacks(&telling, plan, err))
        return false;
    VEC_EACH(hold, &story.holds)
        explain_hold(&telling, plan, hold, failure, finding, race);
    for (size_t i = 0; i < story.moments.len; i++)
        VEC_PUSH(&finding->steps, place_of(&telling, plan, i));
    explain_add_last_steps(failure, finding);
    return true;
}
