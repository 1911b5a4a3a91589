#include "agent/process.h"

#include "agent/child.h"
#include "agent/client.h"
#include "agent/descriptor.h"
#include "agent/futex.h"
#include "agent/host.h"
#include "agent/record.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/timer.h"

#define OUTSIDER (RF_FIRST_TID - 1) /* the first process's parent, group and session */

RUN struct list process_all;

static COMMON struct process processes[RF_MAX_PROCESSES];
static RUN struct list unused;
static RUN uint32_t slots_used, spaces;

struct process *process_first(void)
{
    return processes;
}

bool process_is_first(const struct process *process)
{
    return process == processes;
}

uint32_t process_new_space(void)
{
    return 1 + spaces++ % (RF_PLACE_SPACES - 1);
}

struct process *process_new(const struct process *model)
{
    struct process *process = LIST_ITEM(unused.first, struct process, in_all);
    if (process)
        list_remove(&process->in_all);
    else if (slots_used < COUNT_OF(processes))
        process = &processes[slots_used++];
    else
        return NULL;
    memset(process, 0, sizeof *process);
    process->group = process->session = OUTSIDER;
    process->space = process_is_first(process) ? 0 : process_new_space();
    if (model) {
        process->group = model->group;
        process->session = model->session;
        process->is_perturbed = model->is_perturbed;
        process->is_foreign = model->is_foreign;
        process->is_tool = model->is_tool;
        process->is_client = model->is_client;
        process->signal_fd_count = model->signal_fd_count;
        memcpy(process->signal_fds, model->signal_fds, sizeof process->signal_fds);
        memcpy(process->actions, model->actions, sizeof process->actions);
    }
    list_append(&process_all, &process->in_all);
    return process;
}

void process_delete(struct process *process)
{
    list_remove(&process->in_all);
    if (!process_is_first(process))
        list_append(&unused, &process->in_all);
}

struct fiber *process_begin_first(void)
{
    struct process *process = process_new(NULL);
    process->host = host_become_runner();
    self = fiber_new(THREAD_MAIN, process);
    process->pid = self->tid;
    descriptor_init(false);
    return self;
}

struct process *process_find(uint32_t pid)
{
    PROCESS_EACH(process)
        if (process->pid == pid)
            return process;
    return NULL;
}

void process_end_other_threads(void)
{
    FIBER_EACH(fiber, &fiber_all, in_all)
        if (fiber->process == self->process && fiber != self)
            sched_remove(fiber);
}

/* `end` and `ending` are the run's, if this ends it. */
static _Noreturn void end_process(uint32_t status, enum rf_end end, struct rf_ending ending)
{
    struct process *process = self->process;
    bool ends_run = process_is_first(process) && !shared.setting.has_client;
    record_event(RF_EVENT_EXIT, 0, (ends_run ? fiber_all.len : process->threads) - 1);
    if (ends_run)
        run_end(end, ending);
    process->status = status;
    client_note_end(end, ending);
    futex_abandon_robust_locks();
    process_end_other_threads();
    signals_forget_process(false);
    timer_forget_process(false);
    descriptor_close_all();
    child_note_end();
    host_retire();
    sched_end_thread();
}

void process_exit(uint8_t status)
{
    end_process((uint32_t)status << 8, RF_END_EXIT, (struct rf_ending){ .code = status });
}

void process_die(int signal)
{
    end_process((uint32_t)signal, RF_END_SIGNAL, (struct rf_ending){ .code = (uint32_t)signal });
}

static bool is_expected_to_crash(void)
{
    for (uint32_t i = 0; i < shared.death_count; i++)
        if (shared.deaths[i] == self->id)
            return true;
    if (!(run_flags & RF_PLAN_SURVIVES) || shared.death_count == RF_MAX_LISTED)
        return false;
    shared.deaths[shared.death_count++] = self->id;
    return true;
}

void process_crash(enum rf_end end, struct rf_ending ending, int signal)
{
    if (process_is_first(self->process) || !is_expected_to_crash())
        run_end(end, ending);
    process_die(signal);
}

long on_getpid(struct call *call)
{
    (void)call;
    return self->process->pid;
}

long on_getppid(struct call *call)
{
    (void)call;
    const struct process *process = self->process;
    return process->parent ? process->parent->pid : process_is_first(process) ? OUTSIDER : 1;
}

static struct process *named_by(const struct call *call)
{
    return call->number != __NR_getpgrp && (uint32_t)call->arg[0]
               ? process_find((uint32_t)call->arg[0])
               : self->process;
}

long on_getpgid(struct call *call)
{
    const struct process *process = named_by(call);
    return process ? (long)process->group : -ESRCH;
}

long on_getsid(struct call *call)
{
    const struct process *process = named_by(call);
    return process ? (long)process->session : -ESRCH;
}

long on_setpgid(struct call *call)
{
    struct process *process = named_by(call);
    if ((int)call->arg[1] < 0)
        return -EINVAL;
    if (!process || (process != self->process && process->parent != self->process))
        return -ESRCH;
    process->group = (uint32_t)call->arg[1] ?: process->pid;
    return 0;
}

long on_setsid(struct call *call)
{
    (void)call;
    struct process *process = self->process;
    if (process->group == process->pid)
        return -EPERM;
    return process->group = process->session = process->pid;
}
