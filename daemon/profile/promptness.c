#include "daemon/profile/promptness.h"

#include <linux/sched/types.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_SLICE_NS 100000

/* Since Linux 6.12 a thread with a shorter slice preempts one with a longer. Before, this does
 * nothing, and a thread that wakes preempts anyway. 0 is the default slice. */
static void ask_for_slice(unsigned slice_ns)
{
    struct sched_attr attributes = { 0 };
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0) {
        attributes.sched_runtime = slice_ns;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

struct promptness promptness_begin(void)
{
    struct promptness promptness = { prctl(PR_GET_TIMERSLACK) };
    prctl(PR_SET_TIMERSLACK, 1L);
    ask_for_slice(SHORTEST_SLICE_NS);
    return promptness;
}

void promptness_end(const struct promptness *promptness)
{
    prctl(PR_SET_TIMERSLACK, (long)promptness->former_slack_ns);
    ask_for_slice(0);
}
