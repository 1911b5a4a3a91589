/* A live run at its failure, in words: where each thread is, and where the held ones were. */
#pragma once

#include "daemon/live/live_run.h"

struct scene_code {
    const struct live_code *code;
    struct debuginfo *info;
};

struct scene {
    struct live_run *run;
    VEC(struct scene_code) codes;
};

void scene_free(struct scene *scene);

/* The task must be stopped. With no `state`, it gets the one that the task was last seen in. */
struct place scene_thread(struct scene *scene, const struct task *task, const char *state);
/* Fills in what the task's instruction was doing. */
void scene_describe_fault(const struct task *task, struct death *death);
/* Adds all threads but `known` to the failure. */
void scene_add_threads(struct scene *scene, const struct task *known);
/* Fills in the outcome's slowdowns and steps. The failure must have its threads. */
void scene_tell_story(struct scene *scene);
