/* Mutating which write a read sees, the idea of RFF. A run that showed a new reads-from pair is
 * changed so that one of its reads sees another write to the same location, and perhaps loses one
 * of the changes that made it. */
#include "schedules/strategy/strategy.h"

#define TRIES 8
/* How far from the read, in steps, another write is looked for. */
#define REACH 2000

static bool is_rival_write(const struct survey *survey, uint32_t read, uint32_t other)
{
    const struct event *a = &survey->steps.items[read].event,
                       *b = &survey->steps.items[other].event;
    return event_writes(b) && events_conflict(a, b) && event_actor(a) != event_actor(b);
}

/* Of the writes near `read`, one at random. */
static uint32_t pick_write(struct knowledge *knowledge, const struct survey *survey, uint32_t read)
{
    uint32_t chosen = SURVEY_NONE, count = 0;
    for (uint32_t i = read - MIN(read, REACH); i < MIN(survey->steps.len, read + REACH); i++)
        if (is_rival_write(survey, read, i) && knowledge_below(knowledge, ++count) == 0)
            chosen = i;
    return chosen;
}

static bool mutate(struct knowledge *knowledge, const struct base *base, struct plan *plan)
{
    const struct survey *survey = &base->survey;
    uint32_t read = knowledge_pick_move(knowledge, base);
    if (read == SURVEY_NONE || !(survey->steps.items[read].event.flags & EVENT_READS))
        return false;
    uint32_t write = pick_write(knowledge, survey, read);
    if (write == SURVEY_NONE)
        return false;
    /* A later write is brought forward to be seen; an earlier one is put off, so the one before it
     * is. */
    struct conflict conflict = { MIN(read, write), MAX(read, write) };
    struct slowdown slowdown =
        survey_reverse(survey, conflict, knowledge_pick_limit_ns(knowledge, survey));
    for (size_t i = plan->slowdowns.len; i-- > 0;)
        if (memcmp(&plan->slowdowns.items[i].at, &slowdown.at, sizeof slowdown.at) == 0)
            VEC_REMOVE(&plan->slowdowns, i);
    VEC_PUSH(&plan->slowdowns, slowdown);
    return true;
}

static bool propose(void *state, struct knowledge *knowledge, struct job *job)
{
    (void)state;
    for (int i = 0; i < TRIES; i++) {
        const struct base *base = knowledge_pick_base(knowledge);
        plan_copy(&job->plan, &base->plan);
        if (job->plan.slowdowns.len > 1 && knowledge_below(knowledge, 4) == 0) {
            size_t dropped = knowledge_below(knowledge, job->plan.slowdowns.len);
            VEC_REMOVE(&job->plan.slowdowns, dropped);
        }
        if (mutate(knowledge, base, &job->plan)) {
            job->wants_analysis = true;
            return true;
        }
    }
    return false;
}

const struct strategy readsfrom_strategy = { .name = "readsfrom",
                                             .is_in_mix = true,
                                             .propose = propose };
