#include "daemon/profile/kernel_watch.h"

/* So few lose little by having no early tick, and it makes every later switch of theirs dearer. */
#define FEW_THREADS 16

static struct watched_process *find_process(const struct kernel_watch *watch, pid_t pid)
{
    VEC_EACH(process, &watch->processes)
        if (process->pid == pid)
            return process;
    return NULL;
}

static void take(void *context, const struct rf_sample *sample)
{
    struct kernel_watch *watch = context;
    const struct watched_process *process = find_process(watch, (pid_t)sample->pid);
    watch->on_sample(watch->context, process ? process->code : NULL, sample);
}

static void hold_code(struct kernel_watch *watch, const struct process *process)
{
    struct watched_process *watched =
        find_process(watch, process->tracee.pid)
            ?: VEC_PUSH(&watch->processes, (struct watched_process){ .pid = process->tracee.pid });
    process->code->users++;
    process_release_code(watched->code);
    watched->code = process->code;
}

static void forget_process(struct kernel_watch *watch, pid_t pid)
{
    struct watched_process *watched = find_process(watch, pid);
    if (!watched)
        return;
    process_release_code(watched->code);
    *watched = watch->processes.items[--watch->processes.len];
}

static bool begin_run(struct kernel_watch *watch, const struct process *first, struct error *err)
{
    kernel_watch_end(watch);
    hold_code(watch, first);
    return kernel_sampler_attach(watch->sampler, first->tracee.pid, watch->rate_hz,
                                 (struct sample_sink){ take, watch }, err);
}

static bool notify(void *context, struct notice *notice, struct error *err)
{
    struct kernel_watch *watch = context;
    switch (notice->kind) {
    case NOTICE_EXEC:
        kernel_sampler_drain(watch->sampler);
        if (notice->supervisor->threads == 1 && !find_process(watch, notice->process->tracee.pid))
            return begin_run(watch, notice->process, err);
        hold_code(watch, notice->process);
        break;
    case NOTICE_CLONE:
        hold_code(watch, notice->child->process);
        break;
    case NOTICE_BIRTH:
        if (notice->supervisor->threads > FEW_THREADS)
            kernel_sampler_begin_thread(watch->sampler, notice->task->tracee.pid);
        break;
    case NOTICE_THREAD_END:
        kernel_sampler_end_thread(watch->sampler, notice->task->tracee.pid);
        break;
    case NOTICE_PROCESS_END:
        forget_process(watch, notice->process->tracee.pid);
        break;
    case NOTICE_MODULES:
    case NOTICE_TICK:
        kernel_sampler_drain(watch->sampler);
        break;
    default:
        break;
    }
    return true;
}

struct observer kernel_watch_observer(struct kernel_watch *watch)
{
    return (struct observer){ notify, watch };
}

void kernel_watch_end(struct kernel_watch *watch)
{
    if (watch->sampler)
        kernel_sampler_detach(watch->sampler);
    VEC_EACH(process, &watch->processes)
        process_release_code(process->code);
    VEC_FREE(&watch->processes);
}
