/* The strategies that are just a kind of walk.
 *
 * pos: partial order sampling. Each step has a random priority, drawn again when a step that it
 * races with is taken, so independent steps do not dilute the orders that differ.
 * pct: threads have random priorities, and at a few random steps the running one's drops below all.
 * uniform: every order of the accesses to one location is equally likely, whatever else goes on. */
#include "schedules/strategy/strategy.h"

#define STEP_SLACK 200
#define WALKS_PER_INSIDE 3
#define MAX_PCT_CHANGES 6

bool strategy_begin_walk(struct knowledge *knowledge, struct job *job, enum walk_kind kind)
{
    struct walk *walk = &job->walk;
    if (!knowledge->steps.outer.len)
        return false;
    walk->kind = kind;
    walk->seed = mix_next(&knowledge->random);
    walk->length = knowledge->walk_length;
    walk->max_steps = MIN(8 * walk->length + STEP_SLACK, WALK_MAX_STEPS);
    walk->limit_ns = knowledge_limit_ns(knowledge, &knowledge->bases.items[0]->survey);
    return true;
}

/* Races inside libc are in scope, at a lower priority than the program's own. */
static bool begin_sampling(struct knowledge *knowledge, struct job *job, enum walk_kind kind)
{
    struct walk *walk = &job->walk;
    if (!strategy_begin_walk(knowledge, job, kind))
        return false;
    if (knowledge->steps.inner.len && knowledge_below(knowledge, WALKS_PER_INSIDE) == 0) {
        walk->steps_inside = true;
        walk->length += knowledge->inner_length;
        walk->max_steps = MIN(walk->max_steps + 8 * knowledge->inner_length, WALK_MAX_STEPS);
    }
    return true;
}

static bool propose_pos(void *state, struct knowledge *knowledge, struct job *job)
{
    (void)state;
    return begin_sampling(knowledge, job, WALK_POS);
}

static bool propose_pct(void *state, struct knowledge *knowledge, struct job *job)
{
    (void)state;
    job->walk.parameter = 1 + (uint32_t)knowledge_below(knowledge, MAX_PCT_CHANGES);
    return begin_sampling(knowledge, job, WALK_PCT);
}

static bool propose_uniform(void *state, struct knowledge *knowledge, struct job *job)
{
    (void)state;
    const struct base *base = knowledge_pick_base(knowledge);
    const struct survey *survey = &base->survey;
    if (!base->moves.len || 2 * survey->threads.len > WALK_MAX_STEPS ||
        !strategy_begin_walk(knowledge, job, WALK_UNIFORM))
        return false;
    struct walk *walk = &job->walk;
    /* A location in proportion to its accesses, or now and then all of them. */
    const struct step *chosen =
        &survey->steps.items[base->moves.items[knowledge_below(knowledge, base->moves.len)]];
    walk->address = knowledge_below(knowledge, 4) ? chosen->event.address : 0;
    VEC_EACH(thread, &survey->threads) {
        VEC_PUSH(&walk->data, *thread);
        VEC_PUSH(&walk->data, 0);
    }
    VEC_EACH(move, &base->moves) {
        const struct event *event = &survey->steps.items[*move].event;
        walk->data.items[2 * event_carrier(event) + 1] +=
            !walk->address || event->address / 8 == walk->address / 8;
    }
    return true;
}

const struct strategy pos_strategy = { .name = "pos", .is_in_mix = true, .propose = propose_pos };
const struct strategy pct_strategy = { .name = "pct", .is_in_mix = true, .propose = propose_pct };
const struct strategy uniform_strategy = { .name = "uniform",
                                           .is_in_mix = true,
                                           .propose = propose_uniform };
