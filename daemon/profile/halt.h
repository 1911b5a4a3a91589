/* Stops the threads of a live run that are on a processor or waiting for one, without the program
 * being able to tell. Sleeping threads are left alone, since stopping one would end its wait. */
#pragma once

#include "daemon/live/supervisor.h"

/* All zero is none. */
struct halt {
    VEC(struct task *) awaited, held;
    uint64_t deadline_ns;
    bool is_on;
};

void halt_begin(struct halt *halt, const struct supervisor *supervisor);
/* Call it for every notice. A thread that stops late, or for a look, is not held. */
void halt_notice(struct halt *halt, struct notice *notice);
/* All have stopped, or have been waited for long enough. */
bool halt_is_complete(const struct halt *halt);
void halt_end(struct halt *halt);
void halt_free(struct halt *halt);

/* Interrupts those threads, but holds none. False if there are none. */
bool halt_look(const struct supervisor *supervisor);
