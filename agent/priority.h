/* What a thread asks of the kernel's scheduler: policy, priority, nice value and affinity. Each is
 * checked, remembered and inherited as the kernel would, and none affects who runs. */
#pragma once

#include "agent/sys.h"

/* All zero is the default. */
struct priority {
    uint64_t barred_cpus; /* of the first 64 */
    uint8_t policy, level;
    int8_t nice;
    bool resets_on_fork;
};

struct priority priority_inherit(const struct priority *parent);

long on_sched_setscheduler(struct call *call);
long on_sched_getscheduler(struct call *call);
long on_sched_setparam(struct call *call);
long on_sched_getparam(struct call *call);
long on_sched_setattr(struct call *call);
long on_sched_getattr(struct call *call);
long on_setpriority(struct call *call);
long on_getpriority(struct call *call);
long on_sched_setaffinity(struct call *call);
long on_sched_getaffinity(struct call *call);
long on_getcpu(struct call *call);
