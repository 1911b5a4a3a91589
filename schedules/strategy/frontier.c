/* Frontier search, for deep bugs in small tests. It remembers every move made from every state, a
 * state being the shared words and each thread's next step, and begins each walk by going back to
 * a state with a move that has never been tried. Unlike a random walk, it spends no more on a state
 * for being easy to reach. */
#include "schedules/strategy/branch.h"

#define MAX_MOVES 1000000
#define MAX_BRANCHES 400000
#define MAX_WALK_LENGTH 2000

enum { MOVE_QUEUED = 1, MOVE_MADE };

struct frontier {
    struct map moves;
    branch_list branches;
    VEC(uint64_t) keys; /* of each branch's move */
    size_t step_sites;  /* when it began: other sites make other states */
    uint64_t era;
};

static void frontier_free(void *state)
{
    struct frontier *frontier = state;
    map_free(&frontier->moves);
    branch_list_clear(&frontier->branches);
    VEC_FREE(&frontier->keys);
}

static void begin_again(struct frontier *frontier, const struct knowledge *knowledge)
{
    frontier_free(frontier);
    frontier->step_sites = knowledge->steps.outer.len;
    frontier->era++;
}

static bool propose(void *state, struct knowledge *knowledge, struct job *job)
{
    struct frontier *frontier = state;
    if (knowledge->walk_length > MAX_WALK_LENGTH ||
        !strategy_begin_walk(knowledge, job, WALK_RANDOM))
        return false;
    if (frontier->step_sites != knowledge->steps.outer.len || frontier->moves.len > MAX_MOVES)
        begin_again(frontier, knowledge);
    job->walk.parameter = 1U << knowledge_below(knowledge, 4);
    job->walk.logs_choices = true;
    job->note = frontier->era;
    while (frontier->branches.len && frontier->keys.len) {
        size_t index = knowledge_below(knowledge, frontier->branches.len);
        struct branch branch = frontier->branches.items[index];
        bool is_untried = map_get(&frontier->moves, frontier->keys.items[index]) == MOVE_QUEUED;
        frontier->branches.items[index] = frontier->branches.items[--frontier->branches.len];
        frontier->keys.items[index] = frontier->keys.items[--frontier->keys.len];
        if (is_untried) {
            branch_follow(branch, &job->walk);
            break;
        }
        branch_release(branch);
    }
    return true;
}

static uint64_t key_of(const struct choice *choice, unsigned thread)
{
    return (choice->state + thread * MIX_GOLDEN) | 1;
}

static bool learn(void *state, struct knowledge *knowledge, const struct lesson *lesson)
{
    struct frontier *frontier = state;
    struct path *path = NULL;
    bool is_new = false;
    (void)knowledge;
    if (!lesson->is_own || lesson->job->note != frontier->era)
        return false;
    size_t known = lesson->job->walk.data.len;
    for (size_t i = known ? known - 1 : 0; i < lesson->choices->len; i++) {
        const struct choice *choice = &lesson->choices->items[i];
        uint64_t *made = map_slot(&frontier->moves, key_of(choice, choice->chosen)), before = *made;
        *made = MOVE_MADE;
        is_new |= before != MOVE_MADE;
        for (uint64_t left = before ? 0 : choice->enabled;
             left && frontier->branches.len < MAX_BRANCHES; left &= left - 1) {
            uint8_t thread = (uint8_t)__builtin_ctzll(left);
            uint64_t *move = map_slot(&frontier->moves, key_of(choice, thread));
            if (*move)
                continue;
            *move = MOVE_QUEUED;
            branch_add(&frontier->branches, &path, lesson->choices, (uint32_t)i, thread);
            VEC_PUSH(&frontier->keys, key_of(choice, thread));
        }
    }
    return is_new;
}

const struct strategy frontier_strategy = { .name = "frontier",
                                            .is_in_mix = true,
                                            .state_size = sizeof(struct frontier),
                                            .propose = propose,
                                            .learn = learn,
                                            .free = frontier_free };
