/* The processor time of all the processes of a live run, living and ended. It is exact for threads
 * that are not on a processor. */
#pragma once

#include "daemon/live/supervisor.h"

/* All zero is new. */
struct cpu_meter {
    uint64_t ended_ns;
    struct map parents;     /* by pid */
    struct map children_ns; /* by pid: what the kernel will count as its children's */
};

void cpu_meter_notice(struct cpu_meter *meter, const struct notice *notice);
/* `supervisor` is NULL after the run. */
uint64_t cpu_meter_read(const struct cpu_meter *meter, const struct supervisor *supervisor);
void cpu_meter_free(struct cpu_meter *meter);
