/* Takes a stopped thread out of the copies in its process's annexes, to the same point of the
 * original code, as a signal handler must see it. */
#pragma once

#include "daemon/live/process.h"
#include "daemon/patch/tally.h"

struct way_back {
    bool has_moved;
    bool was_in_copy; /* rather than on its way through a door */
    bool was_counted; /* see struct origin */
};

/* Updates `regs` and the thread's own. Unless it has faulted, the thread may first be stepped to
 * the end of a sequence that racefuzz added; it is then in the signal-delivery stop of a SIGTRAP.
 */
struct way_back way_back_take(const struct task *task, const struct tally_sheet *sheet,
                              struct user_regs_struct *regs, bool has_faulted);
