#include "agent/signal_sending.h"

#include <asm/siginfo.h>

#include "agent/process.h"

static long send_to(struct process *process, struct fiber *thread, struct signal_info info)
{
    if (info.number < 0 || info.number > SIGNAL_COUNT)
        return -EINVAL;
    if (!process)
        return -ESRCH;
    if (info.number == 0 || !process->threads)
        return 0;
    signals_log(process, info.number, RF_READ);
    long result = signals_send(process, thread, info);
    return MIN(result, 0);
}

/* A `pid` of 0 is any. */
static long send_to_thread(uint64_t pid, uint64_t tid, struct signal_info info)
{
    struct fiber *thread = fiber_find((uint32_t)tid);
    if ((int)tid <= 0)
        return -EINVAL;
    bool matches = thread && (!pid || thread->process->pid == (uint32_t)pid);
    return send_to(matches ? thread->process : NULL, thread, info);
}

/* Of the processes outside the run, only init and the first process's parent are known to exist. */
static long send_to_process(uint32_t pid, struct signal_info info)
{
    if (pid == 1)
        return info.number || SYS(geteuid, 0) ? -EPERM : 0;
    if (pid == RF_FIRST_TID - 1)
        return info.number ? -EPERM : 0;
    const struct fiber *thread = fiber_find(pid); /* a thread's id stands for its process */
    return send_to(thread ? thread->process : process_find(pid), NULL, info);
}

long on_kill(struct call *call)
{
    int pid = (int)call->arg[0];
    struct signal_info info = signals_from_self(call->arg[1], SI_USER);
    if (pid > 0)
        return send_to_process((uint32_t)pid, info);
    long result = -ESRCH;
    PROCESS_EACH(process)
        if (pid == -1 ? process != self->process
                      : process->group == (pid ? (uint32_t)-pid : self->process->group))
            result = send_to(process, NULL, info);
    return result;
}

long on_tkill(struct call *call)
{
    return send_to_thread(0, call->arg[0], signals_from_self(call->arg[1], SI_TKILL));
}

long on_tgkill(struct call *call)
{
    return send_to_thread(call->arg[0], call->arg[1], signals_from_self(call->arg[2], SI_TKILL));
}

long on_rt_sigqueueinfo(struct call *call)
{
    struct signal_info info;
    if (!PEEK(&info, call->arg[2]))
        return -EFAULT;
    info.number = (int)call->arg[1];
    return send_to_process((uint32_t)call->arg[0], info);
}

long on_rt_tgsigqueueinfo(struct call *call)
{
    struct signal_info info;
    if (!PEEK(&info, call->arg[3]))
        return -EFAULT;
    info.number = (int)call->arg[2];
    return send_to_thread(call->arg[0], call->arg[1], info);
}
