#include "agent/chooser.h"

#include "agent/run.h"

static RUN const struct rf_walk *walk;
static RUN uint64_t *data;
static RUN uint64_t random_state;
static RUN uint32_t prefix_used;
static RUN uint64_t lowest_priority; /* PCT's */
static RUN uint64_t *intended;       /* the uniform walk's: the thread whose access is to be next */

static uint64_t below(uint64_t bound)
{
    return mix_below(&random_state, bound);
}

/* Each thread in proportion to the accesses that it has left, which makes every order of them
 * equally likely. */
static void draw_intended(void)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < walk->data; i += 2)
        total += data[i + 1];
    intended = NULL;
    for (uint64_t *entry = data, draw = below(total); total && !intended;
         draw -= entry[1], entry += 2)
        if (draw < entry[1])
            intended = entry;
}

void chooser_start(const struct rf_walk *new_walk)
{
    walk = new_walk;
    data = &shared.walk_data[walk->first_data];
    random_state = walk->seed;
    lowest_priority = UINT32_MAX;
    if (walk->kind == RF_WALK_UNIFORM)
        draw_intended();
}

void chooser_note_arrival(void)
{
    if (walk->kind != RF_WALK_PCT || self->step.count == 1)
        self->step.priority = mix_next(&random_state) | (uint64_t)1 << 32;
}

static struct fiber *highest(struct fiber *const *candidates, uint32_t count)
{
    struct fiber *best = candidates[0];
    for (uint32_t i = 1; i < count; i++)
        if (candidates[i]->step.priority > best->step.priority)
            best = candidates[i];
    return best;
}

static bool steps_conflict(const struct next_step *a, const struct next_step *b)
{
    bool overlap = !a->size || !b->size ||
                   (a->address < b->address + b->size && b->address < a->address + a->size);
    return overlap && (a->writes || b->writes);
}

/* Partial order sampling: a step that races with the one taken gets a new priority. */
static struct fiber *redraw_rivals(struct fiber *const *candidates, uint32_t count,
                                   struct fiber *chosen)
{
    for (uint32_t i = 0; i < count; i++)
        if (candidates[i] != chosen && steps_conflict(&candidates[i]->step, &chosen->step))
            candidates[i]->step.priority = mix_next(&random_state);
    return chosen;
}

static struct fiber *pick_pct(struct fiber *const *candidates, uint32_t count)
{
    struct fiber *chosen = highest(candidates, count);
    if (below(MAX(walk->length, 1)) < walk->parameter) {
        chosen->step.priority = lowest_priority--;
        chosen = highest(candidates, count);
    }
    return chosen;
}

static bool is_of_interest(const struct fiber *fiber)
{
    return fiber->step.size && (!walk->address || fiber->step.address / 8 == walk->address / 8);
}

/* Accesses of interest wait their turn, unless nothing else can be done. */
static struct fiber *pick_uniform(struct fiber *const *candidates, uint32_t count)
{
    uint32_t best = count;
    for (uint32_t i = 0; i < count; i++) {
        bool may_go =
            !intended || !is_of_interest(candidates[i]) || candidates[i]->id == intended[0];
        if (may_go &&
            (best == count || candidates[i]->step.priority > candidates[best]->step.priority))
            best = i;
    }
    struct fiber *chosen = candidates[best < count ? best : below(count)];
    if (intended && is_of_interest(chosen)) {
        for (uint32_t i = 0; i < walk->data; i += 2)
            data[i + 1] -= data[i] == chosen->id && data[i + 1] > 0;
        draw_intended();
    }
    return redraw_rivals(candidates, count, chosen);
}

static bool finds_lock_free(const struct next_step *step)
{
    uint32_t word = 0;
    return PEEK(&word, step->address) && word == 0;
}

/* The opposite of the base policy, and so a good first try: as soon as a thread has changed shared
 * memory, or is about to update what it has read, the one that has waited longest gets to look. A
 * thread that holds a lock gives way only before it takes another. */
static struct fiber *take_turns(struct fiber *const *candidates, struct fiber *stays)
{
    struct fiber *chosen = candidates[0];
    if (stays) {
        const struct next_step *own = &stays->step;
        bool is_exposed =
            own->locks ? own->is_lock && stays->process == self->process && finds_lock_free(own)
                       : own->has_written || (own->writes && own->follows_read);
        chosen = is_exposed ? chosen : stays;
    }
    struct next_step *step = &chosen->step;
    step->has_written =
        (stays && chosen == stays && step->has_written) || (step->writes && !step->is_lock);
    return chosen;
}

void chooser_note_step(void)
{
    struct next_step *step = &self->step;
    if (walk->kind == RF_WALK_TURNS && step->is_lock)
        step->locks += finds_lock_free(step) ? 1 : -(step->locks > 0);
}

static struct fiber *follow_prefix(struct fiber *const *candidates, uint32_t count)
{
    uint64_t index = data[prefix_used++];
    for (uint32_t i = 0; i < count; i++)
        if (candidates[i]->index == index)
            return candidates[i];
    run_result.flags |= RF_WALK_CUT; /* the target did not repeat itself */
    return candidates[0];
}

struct fiber *chooser_pick(struct fiber *const *candidates, uint32_t count, struct fiber *stays)
{
    if (walk->kind == RF_WALK_UNIFORM)
        return pick_uniform(candidates, count);
    if (walk->kind == RF_WALK_TURNS)
        return take_turns(candidates, stays);
    if (count == 1)
        return candidates[0];
    if (prefix_used < walk->data)
        return follow_prefix(candidates, count);
    switch (walk->kind) {
    case RF_WALK_POS:
        return redraw_rivals(candidates, count, highest(candidates, count));
    case RF_WALK_PCT:
        return pick_pct(candidates, count);
    case RF_WALK_RANDOM:
        return stays && below(walk->parameter) ? stays : candidates[below(count)];
    default:
        return stays ? stays : candidates[0];
    }
}
