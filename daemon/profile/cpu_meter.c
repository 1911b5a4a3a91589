#include "daemon/profile/cpu_meter.h"

#include "daemon/timing.h"

void cpu_meter_notice(struct cpu_meter *meter, const struct notice *notice)
{
    if (notice->kind == NOTICE_CLONE && notice->child->process != notice->process) {
        uint64_t child = (uint64_t)notice->child->tracee.pid;
        *map_slot(&meter->parents, child) = (uint64_t)notice->process->tracee.pid;
        *map_slot(&meter->children_ns, child) = 0;
    }
    if (notice->kind != NOTICE_PROCESS_END)
        return;
    uint64_t pid = (uint64_t)notice->process->tracee.pid, parent = map_get(&meter->parents, pid);
    uint64_t all_ns = timing_cpu_ns(timing_of_usage(0, notice->usage));
    /* It may not have waited for its children. */
    meter->ended_ns +=
        MAX(all_ns - MIN(all_ns, map_get(&meter->children_ns, pid)), notice->process->cpu_ns);
    if (parent)
        *map_slot(&meter->children_ns, parent) += all_ns;
}

uint64_t cpu_meter_read(const struct cpu_meter *meter, const struct supervisor *supervisor)
{
    uint64_t sum_ns = meter->ended_ns;
    for (size_t i = 0; supervisor && i < supervisor->processes.len; i++) {
        struct process *process = supervisor->processes.items[i];
        timing_process_cpu_ns(process->tracee.pid, &process->cpu_ns);
        sum_ns += process->cpu_ns;
    }
    return sum_ns;
}

void cpu_meter_free(struct cpu_meter *meter)
{
    map_free(&meter->parents);
    map_free(&meter->children_ns);
}
