/* All that a search keeps of an analysis run: the events that conflict, with the locks around them,
 * and the pairs that they form. */
#pragma once

#include "schedules/conflicts.h"
#include "schedules/locks.h"

#define SURVEY_NONE UINT32_MAX

/* Other steps are named by their index in the survey. */
struct step {
    struct event event;
    enum lock_role role;
    bool is_inner;             /* not the first step of a call into a runtime library */
    uint64_t locks, rivals;    /* as in struct lock_note and struct conflicts */
    uint32_t acquire, release; /* of the outermost lock around it */
    uint32_t previous, next; /* the same thread's nearest conflicting steps that are not a lock's */
    uint32_t buffered;  /* for a read: the thread's first store that may not have drained yet */
    struct point after; /* the thread's very next event; no site if there is none */
};

struct survey {
    VEC(struct step) steps;
    VEC(struct pair) pairs;
    VEC(struct conflict) reads_from;
    VEC(struct nesting) nestings;
    VEC(thread_id) threads;
    VEC(uint64_t) groups;    /* for each thread; the same for those that start in the same code */
    struct point early_exit; /* where the process ended with threads still alive, or no site */
    uint32_t after_holds;    /* the first step after the last hold began */
    uint64_t behaviour;      /* a hash of which write each read saw */
    uint64_t duration_ns, longest_wait_ns;
    bool is_sampled, has_holds, has_goroutines;
};

/* `survey` is overwritten. */
void survey_make(struct survey *survey, const struct trace *trace, uint64_t seed);
void survey_free(struct survey *survey);

static inline struct point survey_point(const struct survey *survey, uint32_t step)
{
    const struct event *event = &survey->steps.items[step].event;
    return (struct point){ survey->threads.items[event_carrier(event)], event->site,
                           event->arrival };
}

/* Whether it is worth switching threads at: not a lock's or a runtime library's own bookkeeping. */
static inline bool step_matters(const struct step *step)
{
    return step->rivals && !step->is_inner && !(step->event.flags & EVENT_INTERNAL) &&
           (step->role == LOCK_UNRELATED || step->role == LOCK_ACQUIRE ||
            !(step->event.flags & EVENT_IN_RUNTIME));
}

/* A slowdown that makes step `later` happen before step `earlier`: its thread is held before it, or
 * before the locks that it holds there, until the other has done it and let go of its own. */
struct slowdown survey_reverse(const struct survey *survey, struct conflict conflict,
                               uint64_t limit_ns);
/* The step before which survey_reverse() holds. */
uint32_t survey_hold_step(const struct survey *survey, struct conflict conflict);
