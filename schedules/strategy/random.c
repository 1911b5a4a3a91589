/* Slowdowns at random places. Every place is as likely as any other, so cold code gets as much
 * attention as a loop that runs millions of times, in which any arrival may be chosen. */
#include "schedules/strategy/strategy.h"

#define MAX_ADDED 4
#define TRIES_FOR_A_RIVAL 8

static struct point pick_point(struct knowledge *knowledge, const struct survey *survey,
                               uint32_t step)
{
    struct point point = survey_point(survey, step);
    /* A sampled run stands for the arrivals around those that it logged. */
    if (survey->is_sampled && point.arrival > 16)
        point.arrival -= knowledge_below(knowledge, point.arrival / 3);
    return point;
}

static struct slowdown pick_slowdown(struct knowledge *knowledge, const struct base *base)
{
    const struct survey *survey = &base->survey;
    uint32_t held = knowledge_pick_move(knowledge, base);
    /* Now and then inside a runtime library or a lock. */
    if (knowledge_below(knowledge, 8) == 0)
        held = (uint32_t)knowledge_below(knowledge, survey->steps.len);
    const struct step *step = &survey->steps.items[held];
    struct slowdown slowdown = { .limit_ns = knowledge_pick_limit_ns(knowledge, survey) };
    slowdown.at = pick_point(
        knowledge, survey,
        step->acquire != SURVEY_NONE && knowledge_below(knowledge, 2) ? step->acquire : held);
    if (knowledge_below(knowledge, 8) == 0 && step->after.site) {
        slowdown.at = step->after;
        if (step->buffered != SURVEY_NONE)
            slowdown.buffered = survey_point(survey, step->buffered);
    }
    for (int i = knowledge_below(knowledge, 3) ? 0 : TRIES_FOR_A_RIVAL;
         i < TRIES_FOR_A_RIVAL && !slowdown.other.site; i++) {
        uint32_t other = knowledge_pick_move(knowledge, base);
        if (other > held && survey->steps.items[other].event.thread != step->event.thread) {
            slowdown.until = UNTIL_PASSES;
            slowdown.other = pick_point(knowledge, survey, other);
        }
    }
    if (survey->threads.len > 3 && !slowdown.buffered.site && knowledge_below(knowledge, 8) == 0)
        slowdown.at.thread = THREAD_ANY;
    return slowdown;
}

static bool propose(void *state, struct knowledge *knowledge, struct job *job)
{
    (void)state;
    const struct base *base = knowledge_pick_base(knowledge);
    if (!base->moves.len) /* nothing conflicts; the run is still worth repeating */
        return true;
    if (knowledge_below(knowledge, 2))
        plan_copy(&job->plan, &base->plan);
    for (uint64_t left = 1 + knowledge_below(knowledge, 1 + knowledge_below(knowledge, MAX_ADDED));
         left > 0; left--)
        VEC_PUSH(&job->plan.slowdowns, pick_slowdown(knowledge, base));
    return true;
}

const struct strategy random_strategy = { .name = "random", .is_in_mix = true, .propose = propose };
