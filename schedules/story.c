#include "schedules/story.h"

#include "schedules/base/map.h"
#include "schedules/locks.h"

#define MAX_HOLDS 32
/* How many of the held thread's own events, before and after the hold, may bear on it. */
#define REACH 2000
/* Bounds the search for a conflict in a very long hold. */
#define MAX_COMPARISONS 200000000

struct teller {
    const struct trace *trace;
    struct locks locks;
    struct story *story;
};

/* One hold, by the indexes of its events. */
struct window {
    uint32_t thread, held, released; /* `released` is the trace's length if it never was */
    uint32_t first_own;              /* where the thread's postponed work begins */
};

enum taste { TASTE_OWN_DATA, TASTE_ANY_DATA, TASTE_ANYTHING, TASTE_COUNT };

static void teller_free(struct teller *teller)
{
    locks_free(&teller->locks);
}

static bool suits(const struct teller *teller, uint32_t index, enum taste taste)
{
    const struct event *event = &teller->trace->events.items[index];
    bool is_data =
        teller->locks.notes.items[index].role == LOCK_UNRELATED && !(event->flags & EVENT_INTERNAL);
    bool is_own = !(event->flags & EVENT_IN_RUNTIME) || (event->flags & EVENT_IN_CALL);
    return event_touches(event) && event->site &&
           (taste == TASTE_ANYTHING || (is_data && (is_own || taste == TASTE_ANY_DATA)));
}

static bool is_by_held_actor(const struct window *window, const struct event *event)
{
    return event->thread == window->thread && !(event->flags & EVENT_IN_HANDLER);
}

static uint32_t last_conflict(const struct teller *teller, const struct window *window,
                              uint32_t mine, enum taste taste)
{
    const struct event *events = teller->trace->events.items;
    for (uint32_t i = window->first_own; i-- > window->held;)
        if (events_conflict(&events[i], &events[mine]) && !is_by_held_actor(window, &events[i]) &&
            suits(teller, i, taste == TASTE_OWN_DATA ? TASTE_ANY_DATA : taste))
            return i;
    return STORY_NONE;
}

/* Goes through the held thread's events from `from` in `direction` for one that others' work in the
 * hold conflicts with. */
static struct conflict_found {
    uint32_t mine, theirs;
} find_conflict(const struct teller *teller, const struct window *window, uint32_t from,
                int direction, enum taste taste)
{
    const struct trace *trace = teller->trace;
    uint32_t reach = MIN(REACH, MAX_COMPARISONS / (window->first_own - window->held + 1) + 1);
    for (uint32_t i = from; i < trace->events.len && reach > 0; i += (uint32_t)direction) {
        if (!is_by_held_actor(window, &trace->events.items[i]) || !suits(teller, i, taste))
            continue;
        uint32_t theirs = last_conflict(teller, window, i, taste);
        if (theirs != STORY_NONE)
            return (struct conflict_found){ i, theirs };
        reach--;
    }
    return (struct conflict_found){ STORY_NONE, STORY_NONE };
}

static struct window window_of(const struct trace *trace, uint32_t held)
{
    const struct event *events = trace->events.items;
    struct window window = { .thread = events[held].thread, .held = held, .released = held };
    while (window.released < trace->events.len && (events[window.released].kind != EVENT_RELEASED ||
                                                   events[window.released].thread != window.thread))
        window.released++;
    /* A signal handler that runs as the hold ends is part of what got in between. */
    window.first_own = window.released;
    while (window.first_own < trace->events.len &&
           (window.first_own == window.released ||
            !is_by_held_actor(&window, &events[window.first_own])))
        window.first_own++;
    return window;
}

static void add_moment(struct teller *teller, uint32_t event, uint32_t postponed)
{
    VEC_EACH(moment, &teller->story->moments)
        if (moment->event == event)
            return;
    uint32_t subject = postponed == STORY_NONE ? event : postponed;
    if (event != STORY_NONE)
        VEC_PUSH(&teller->story->moments,
                 (struct moment){ event, postponed,
                                  teller->locks.notes.items[subject].role != LOCK_UNRELATED });
}

static void tell_hold(struct teller *teller, uint32_t held)
{
    const struct trace *trace = teller->trace;
    const struct event *events = trace->events.items;
    struct window window = window_of(trace, held);
    struct conflict_found after = { STORY_NONE, STORY_NONE }, before = after;
    for (enum taste taste = 0; taste < TASTE_COUNT && after.mine == STORY_NONE; taste++)
        after = find_conflict(teller, &window, window.first_own, 1, taste);
    for (enum taste taste = 0; taste < TASTE_ANYTHING && before.mine == STORY_NONE; taste++)
        before = find_conflict(teller, &window, held, -1, taste);
    bool is_postponed = window.first_own < trace->events.len &&
                        event_touches(&events[window.first_own]) &&
                        events[window.first_own].site == events[held].site;
    add_moment(teller, before.mine, STORY_NONE);
    add_moment(teller, held, is_postponed ? window.first_own : STORY_NONE);
    add_moment(teller, after.theirs, STORY_NONE);
    add_moment(teller, after.mine, STORY_NONE);
    if (after.theirs == STORY_NONE)
        add_moment(teller, before.theirs, STORY_NONE);
    bool ended = window.first_own < trace->events.len;
    VEC_PUSH(&teller->story->holds, (struct told_hold){ held, after.theirs, ended });
}

static int compare_moments(const void *left, const void *right)
{
    return COMPARE(((const struct moment *)left)->event, ((const struct moment *)right)->event);
}

static uint32_t moment_of(const struct story *story, uint32_t event)
{
    for (uint32_t i = 0; i < story->moments.len; i++)
        if (story->moments.items[i].event == event)
            return i;
    return STORY_NONE;
}

void story_tell(struct story *story, const struct trace *trace, uint64_t freed_object)
{
    AUTO(teller_free) struct teller teller = { .trace = trace, .story = story };
    AUTO(map_free) struct map told = { 0 };
    uint32_t freeing = STORY_NONE;
    locks_find(&teller.locks, trace);
    for (uint32_t i = 0; i < trace->events.len; i++) {
        const struct event *event = &trace->events.items[i];
        if (event->kind == EVENT_HELD && story->holds.len < MAX_HOLDS &&
            !(*map_slot(&told, event->size + 1ULL))++)
            tell_hold(&teller, i);
        if (event->kind == EVENT_FREE && location_address(event->address) == freed_object)
            freeing = i;
    }
    add_moment(&teller, freeing, STORY_NONE);
    VEC_SORT(&story->moments, compare_moments);
    VEC_EACH(hold, &story->holds) {
        hold->held = moment_of(story, hold->held);
        hold->overtaker = moment_of(story, hold->overtaker);
    }
}

void story_free(struct story *story)
{
    VEC_FREE(&story->moments);
    VEC_FREE(&story->holds);
}
