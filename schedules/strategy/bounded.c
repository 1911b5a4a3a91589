/* Systematic search by preemption bound, as in CHESS: every run with no preemption, then every run
 * with one, and so on. A thread that could only spin is not a choice, so loops do not make the
 * search endless. If an analysis shows a new conflicting site, it begins again. */
#include <stdio.h>

#include "schedules/strategy/branch.h"

struct bounded {
    branch_list stack;
    uint32_t bound;
    uint32_t in_flight;
    bool has_begun;  /* this bound's first run has been proposed */
    bool has_pruned; /* some run needed a higher bound */
    bool was_cut;    /* some run was not followed to its end */
    bool is_complete;
    size_t step_sites;
    uint64_t era;
    char proof[256];
};

static void bounded_free(void *state)
{
    branch_list_clear(&((struct bounded *)state)->stack);
}

static void finish_bound(struct bounded *bounded, const struct knowledge *knowledge)
{
    bounded->is_complete = !bounded->has_pruned || bounded->bound >= knowledge->max_preemptions;
    (void)snprintf(bounded->proof, sizeof bounded->proof,
                   "no failure within %u preemption%s%s, assuming sequential consistency, switches "
                   "only at the %zu "
                   "conflicting sites seen, and no timer firing early",
                   bounded->bound, bounded->bound == 1 ? "" : "s",
                   bounded->has_pruned ? "" : ", which is all that there can be",
                   bounded->step_sites);
    bounded->bound += !bounded->is_complete;
    bounded->has_begun = bounded->has_pruned = false;
}

static bool propose(void *state, struct knowledge *knowledge, struct job *job)
{
    struct bounded *bounded = state;
    if (bounded->step_sites != knowledge->steps.outer.len) {
        bounded_free(bounded);
        *bounded =
            (struct bounded){ .step_sites = knowledge->steps.outer.len, .era = bounded->era + 1 };
    }
    if (bounded->has_begun && !bounded->stack.len && !bounded->in_flight)
        finish_bound(bounded, knowledge);
    if (bounded->is_complete || (bounded->has_begun && !bounded->stack.len))
        return false;
    if (!strategy_begin_walk(knowledge, job, WALK_STAY))
        job->walk.kind = WALK_NONE; /* nothing conflicts, so there is just the one run */
    if (bounded->has_begun)
        branch_follow(bounded->stack.items[--bounded->stack.len], &job->walk);
    job->walk.logs_choices = job->needs_analysis = bounded->has_begun = true;
    job->note = bounded->era;
    bounded->in_flight++;
    /* Sites that a sample missed, or that were too hot to step at, would make the claim untrue. */
    bounded->was_cut |= knowledge->bases.items[0]->survey.is_sampled ||
                        knowledge->steps.outer.len != knowledge->site_heat.len;
    return true;
}

static bool learn(void *state, struct knowledge *knowledge, const struct lesson *lesson)
{
    struct bounded *bounded = state;
    struct path *path = NULL;
    uint32_t used = 0;
    (void)knowledge;
    if (!lesson->is_own || lesson->job->note != bounded->era)
        return false;
    bounded->in_flight--;
    bounded->was_cut |= lesson->was_cut;
    for (uint32_t i = 0; i < lesson->choices->len; i++) {
        const struct choice *choice = &lesson->choices->items[i];
        uint64_t others =
            i < lesson->job->walk.data.len ? 0 : choice->enabled & ~((uint64_t)1 << choice->chosen);
        for (; others; others &= others - 1) {
            uint8_t thread = (uint8_t)__builtin_ctzll(others);
            uint32_t needed = used + choice_preempts(choice, thread);
            if (needed <= bounded->bound)
                branch_add(&bounded->stack, &path, lesson->choices, i, thread);
            else
                bounded->has_pruned = true;
        }
        used += choice_preempts(choice, choice->chosen);
    }
    return false;
}

static const char *proof(void *state, bool *is_final)
{
    struct bounded *bounded = state;
    *is_final = bounded->is_complete;
    return *bounded->proof && !bounded->was_cut ? bounded->proof : NULL;
}

const struct strategy bounded_strategy = { .name = "bounded",
                                           .state_size = sizeof(struct bounded),
                                           .propose = propose,
                                           .learn = learn,
                                           .proof = proof,
                                           .free = bounded_free };
