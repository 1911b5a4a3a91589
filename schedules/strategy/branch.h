/* A move that a walk could have made and did not: the choices up to that step, and another thread.
 * The branches of one walk share its record of choices. */
#pragma once

#include "schedules/strategy/strategy.h"

struct path;

struct branch {
    struct path *path;
    uint32_t position;
    uint8_t thread;
};

typedef VEC(struct branch) branch_list;

/* Adds the branch to `list`. `path` starts as NULL, and serves all branches from these choices. */
void branch_add(branch_list *list, struct path **path, const choice_list *choices,
                uint32_t position, uint8_t thread);
/* Makes the walk begin by taking the branch, and releases it. */
void branch_follow(struct branch branch, struct walk *walk);
void branch_release(struct branch branch);
void branch_list_clear(branch_list *list);

static inline bool choice_preempts(const struct choice *choice, unsigned thread)
{
    return choice->stays != WALK_ANY_CHOICE && choice->stays != thread;
}
