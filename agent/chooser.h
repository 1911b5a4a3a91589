/* Which thread takes the next step of a walk: first as its prefix says, then by its kind's rule. */
#pragma once

#include "agent/fiber.h"

void chooser_start(const struct rf_walk *walk);
/* The running thread has a new next step. */
void chooser_note_arrival(void);
/* It now takes that step. */
void chooser_note_step(void);
/* `candidates` has at least one, oldest hold first. `stays` is the one that took the last step, if
 * it is among them. */
struct fiber *chooser_pick(struct fiber *const *candidates, uint32_t count, struct fiber *stays);
