/* A walk is a run in which the agent makes up the slowdowns as it goes. Every thread is held at
 * each of the batch's step sites, and whenever nothing else can run a chooser lets one take its
 * step. Each hold is written down with what ended it, so the same run can be had again as a plain
 * plan. */
#pragma once

#include "agent/fiber.h"

void walk_start(const struct rf_walk *walk);
bool walk_is_on(void);
/* For a walk that knows no step sites: whether the running thread's access here may be shared. */
bool walk_steps_anywhere(void);
bool walk_is_step(const struct rf_site *site);
/* The running thread is at a step site. True if other threads ran before it returned. */
bool walk_arrive(const struct rf_site *site);
/* No thread is ready. False if none is held at a step either. */
bool walk_choose_next(void);
