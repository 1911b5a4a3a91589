#include "agent/priority.h"

#include <linux/capability.h>
#include <linux/resource.h>
#include <linux/sched.h>
#include <linux/sched/types.h>

#include "agent/process.h"

#define MAX_CPUS 1024
#define MAX_LEVEL 99
#define MAX_NICE 19
#define NICE_BASE 20 /* the kernel gives 20 - nice, in getpriority and in RLIMIT_NICE */

static bool is_real_time(uint32_t policy)
{
    return policy == SCHED_FIFO || policy == SCHED_RR;
}

struct priority priority_inherit(const struct priority *parent)
{
    if (!parent->resets_on_fork)
        return *parent;
    return (struct priority){ .barred_cpus = parent->barred_cpus,
                              .policy =
                                  is_real_time(parent->policy) ? SCHED_NORMAL : parent->policy,
                              .nice = (int8_t)MAX(parent->nice, 0) };
}

static struct priority *priority_of(uint64_t tid)
{
    struct fiber *thread = (uint32_t)tid ? fiber_find((uint32_t)tid) : self;
    return thread ? &thread->priority : NULL;
}

/* sched(7), "Privileges and resource limits". */
static bool may_raise(int resource, uint64_t wanted)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    struct rlimit limit = { 0 };
    SYS(capget, &header, sets);
    SYS(getrlimit, resource, &limit);
    return (sets[0].effective & CAP_TO_MASK(CAP_SYS_NICE)) || wanted <= limit.rlim_cur;
}

/* `policy` may have SCHED_RESET_ON_FORK. */
static long set_policy(struct priority *priority, uint32_t policy, uint32_t level)
{
    bool resets = policy & SCHED_RESET_ON_FORK;
    policy &= ~(uint32_t)SCHED_RESET_ON_FORK;
    if (!priority)
        return -ESRCH;
    if ((policy > SCHED_BATCH && policy != SCHED_IDLE) || level > MAX_LEVEL ||
        is_real_time(policy) != (level != 0))
        return -EINVAL;
    if (level > priority->level && !may_raise(RLIMIT_RTPRIO, level))
        return -EPERM;
    priority->policy = (uint8_t)policy;
    priority->level = (uint8_t)level;
    priority->resets_on_fork = resets;
    return 0;
}

static long set_policy_from(const struct call *call, uint32_t policy, uint64_t address)
{
    uint32_t level;
    if (!address || (int)call->arg[0] < 0)
        return -EINVAL;
    return PEEK(&level, address) ? set_policy(priority_of(call->arg[0]), policy, level) : -EFAULT;
}

long on_sched_setscheduler(struct call *call)
{
    return set_policy_from(call, (uint32_t)call->arg[1], call->arg[2]);
}

long on_sched_getscheduler(struct call *call)
{
    const struct priority *priority = priority_of(call->arg[0]);
    if (!priority)
        return (int)call->arg[0] < 0 ? -EINVAL : -ESRCH;
    return priority->policy | (priority->resets_on_fork ? SCHED_RESET_ON_FORK : 0);
}

long on_sched_setparam(struct call *call)
{
    long policy = on_sched_getscheduler(call);
    return policy < 0 ? policy : set_policy_from(call, (uint32_t)policy, call->arg[1]);
}

long on_sched_getparam(struct call *call)
{
    long policy = call->arg[1] ? on_sched_getscheduler(call) : -EINVAL;
    if (policy < 0)
        return policy;
    return POKE(call->arg[1], &(int){ priority_of(call->arg[0])->level }) ? 0 : -EFAULT;
}

static long set_nice(struct priority *priority, int nice)
{
    nice = MAX(-NICE_BASE, MIN(nice, MAX_NICE));
    if (nice < priority->nice && !may_raise(RLIMIT_NICE, (uint64_t)(NICE_BASE - nice)))
        return -EACCES;
    priority->nice = (int8_t)nice;
    return 0;
}

long on_sched_setattr(struct call *call)
{
    struct sched_attr wanted = { 0 };
    struct priority *priority = priority_of(call->arg[0]);
    if (!sys_copy(&wanted, (const void *)call->arg[1], SCHED_ATTR_SIZE_VER0))
        return -EFAULT;
    if (wanted.sched_policy == SCHED_DEADLINE)
        return -EPERM;
    uint32_t resets = wanted.sched_flags & SCHED_FLAG_RESET_ON_FORK ? SCHED_RESET_ON_FORK : 0;
    long error = set_policy(priority, wanted.sched_policy | resets, wanted.sched_priority);
    if (error || is_real_time(priority->policy))
        return error;
    return set_nice(priority, wanted.sched_nice) ? -EPERM : 0;
}

long on_sched_getattr(struct call *call)
{
    const struct priority *priority = priority_of(call->arg[0]);
    if ((uint32_t)call->arg[2] < SCHED_ATTR_SIZE_VER0 || !priority)
        return priority ? -EINVAL : -ESRCH;
    struct sched_attr now = { .size = MIN((uint32_t)call->arg[2], (uint32_t)sizeof now),
                              .sched_policy = priority->policy,
                              .sched_flags =
                                  priority->resets_on_fork ? SCHED_FLAG_RESET_ON_FORK : 0,
                              .sched_nice = priority->nice,
                              .sched_priority = priority->level };
    return sys_copy((void *)call->arg[1], &now, now.size) ? 0 : -EFAULT;
}

/* A group or a user stands for the caller. */
static struct priority *named_by_which(const struct call *call)
{
    return priority_of((uint32_t)call->arg[0] == PRIO_PROCESS ? call->arg[1] : 0);
}

long on_setpriority(struct call *call)
{
    struct priority *priority = named_by_which(call);
    if ((uint32_t)call->arg[0] > PRIO_USER)
        return -EINVAL;
    return priority ? set_nice(priority, (int)call->arg[2]) : -ESRCH;
}

long on_getpriority(struct call *call)
{
    const struct priority *priority = named_by_which(call);
    if ((uint32_t)call->arg[0] > PRIO_USER)
        return -EINVAL;
    return priority ? NICE_BASE - priority->nice : -ESRCH;
}

static bool may_use(const struct priority *priority, uint32_t cpu)
{
    return cpu >= 64 || !(priority->barred_cpus >> cpu & 1);
}

long on_sched_setaffinity(struct call *call)
{
    struct priority *priority = priority_of(call->arg[0]);
    uint32_t cpus = shared.setting.cpus;
    uint64_t set = 0;
    if (!sys_copy(&set, (const void *)call->arg[2], MIN((uint32_t)call->arg[1], sizeof set)))
        return -EFAULT;
    if (!priority)
        return -ESRCH;
    if (cpus <= 64 && !(set << (64 - cpus)))
        return -EINVAL;
    priority->barred_cpus = ~set;
    return 0;
}

long on_sched_getaffinity(struct call *call)
{
    const struct priority *priority = priority_of(call->arg[0]);
    uint64_t set[MAX_CPUS / 64] = { 0 };
    uint32_t cpus = MIN(shared.setting.cpus, MAX_CPUS);
    uint64_t size = ROUND_UP(cpus, 64) / 8;
    if ((uint32_t)call->arg[1] < size || call->arg[1] % sizeof *set)
        return -EINVAL;
    /* A program may ask about its parent, which is outside the run. */
    for (uint32_t cpu = 0; cpu < cpus; cpu++)
        set[cpu / 64] |= (uint64_t)(!priority || may_use(priority, cpu)) << cpu % 64;
    return sys_copy((void *)call->arg[2], set, size) ? (long)size : -EFAULT;
}

long on_getcpu(struct call *call)
{
    uint32_t cpu = self->index % shared.setting.cpus, node = 0;
    while (!may_use(&self->priority, cpu))
        cpu = (cpu + 1) % shared.setting.cpus;
    if (call->arg[0] && !POKE(call->arg[0], &cpu))
        return -EFAULT;
    return !call->arg[1] || POKE(call->arg[1], &node) ? 0 : -EFAULT;
}
