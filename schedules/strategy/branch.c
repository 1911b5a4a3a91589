#include "schedules/strategy/branch.h"

struct path {
    uint32_t references;
    uint8_t chosen[];
};

void branch_add(branch_list *list, struct path **path, const choice_list *choices,
                uint32_t position, uint8_t thread)
{
    if (!*path) {
        *path = must_alloc(1, sizeof **path + choices->len);
        for (size_t i = 0; i < choices->len; i++)
            (*path)->chosen[i] = choices->items[i].chosen;
    }
    (*path)->references++;
    VEC_PUSH(list, (struct branch){ *path, position, thread });
}

void branch_release(struct branch branch)
{
    if (--branch.path->references == 0)
        free(branch.path);
}

void branch_follow(struct branch branch, struct walk *walk)
{
    VEC_RESERVE(&walk->data, branch.position + 1U);
    for (walk->data.len = 0; walk->data.len < branch.position; walk->data.len++)
        walk->data.items[walk->data.len] = branch.path->chosen[walk->data.len];
    VEC_PUSH(&walk->data, branch.thread);
    branch_release(branch);
}

void branch_list_clear(branch_list *list)
{
    VEC_EACH(branch, list)
        branch_release(*branch); // NOLINT(clang-analyzer-unix.Malloc): it counts references
    VEC_FREE(list);
}
