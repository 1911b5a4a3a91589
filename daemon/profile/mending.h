/* Interrupting a thread can cut its system call short: a large write to a pipe then returns having
 * written only a part, which a program with no signal handlers has no reason to expect. Mending has
 * the thread move the rest, and gives it the whole count. */
#pragma once

#include "daemon/live/supervisor.h"

/* All zero is none. */
struct mending {
    VEC(struct mended_call {
        struct task *task;
        struct user_regs_struct regs; /* as it was cut short, but with the count so far */
        bool is_in_call;
    }) calls;
};

/* Call it for every notice, before anything else reads the registers. */
void mending_notice(struct mending *mending, struct notice *notice);
void mending_free(struct mending *mending);
