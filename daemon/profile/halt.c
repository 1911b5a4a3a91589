#include "daemon/profile/halt.h"

#include <sys/ptrace.h>

#define PATIENCE_NS 2000000

static bool interrupt_if_busy(struct task *task)
{
    return task->phase == TASK_RUNNING && task->process && !task->steps_calls &&
           task_look(task) == ACTIVITY_BUSY &&
           ptrace(PTRACE_INTERRUPT, task->tracee.pid, NULL, NULL) == 0;
}

bool halt_look(const struct supervisor *supervisor)
{
    bool has_any = false;
    VEC_EACH(task, &supervisor->tasks)
        has_any |= interrupt_if_busy(*task);
    return has_any;
}

void halt_begin(struct halt *halt, const struct supervisor *supervisor)
{
    halt->is_on = true;
    VEC_EACH(task, &supervisor->tasks)
        if (interrupt_if_busy(*task))
            VEC_PUSH(&halt->awaited, *task);
    halt->deadline_ns = os_now_ns() + PATIENCE_NS;
}

void halt_notice(struct halt *halt, struct notice *notice)
{
    struct task *task = notice->task;
    bool was_awaited = false;
    for (size_t i = halt->awaited.len; !was_awaited && i-- > 0;) {
        was_awaited = halt->awaited.items[i] == task;
        if (was_awaited)
            VEC_REMOVE(&halt->awaited, i);
    }
    for (size_t i = halt->held.len; notice->kind == NOTICE_THREAD_END && i-- > 0;)
        if (halt->held.items[i] == task)
            VEC_REMOVE(&halt->held, i);
    if (notice->kind != NOTICE_INTERRUPTED) { /* any other stop uses the interrupt up */
        if (was_awaited && notice->kind != NOTICE_THREAD_END && notice->kind != NOTICE_JOB_STOP &&
            !task->steps_calls && ptrace(PTRACE_INTERRUPT, task->tracee.pid, NULL, NULL) == 0)
            VEC_PUSH(&halt->awaited, task);
    } else if (halt->is_on) {
        VEC_PUSH(&halt->held, task);
        notice->is_held = true;
    }
}

bool halt_is_complete(const struct halt *halt)
{
    return halt->is_on && (!halt->awaited.len || os_now_ns() >= halt->deadline_ns);
}

void halt_end(struct halt *halt)
{
    VEC_EACH(task, &halt->held)
        task_resume(*task, 0);
    halt->held.len = halt->awaited.len = 0;
    halt->is_on = false;
}

void halt_free(struct halt *halt)
{
    VEC_FREE(&halt->awaited);
    VEC_FREE(&halt->held);
}
