#include "daemon/debug/call.h"

bool call_write_memory(struct call *call, const struct view_process *process, remote_addr to,
                       const uint8_t *bytes, size_t len)
{
    AUTO_FREE uint8_t *old = must_alloc(len + 1, 1);
    struct error ignored;
    if (!tracee_read(process->tracee, to, old, len))
        return false;
    for (size_t i = 0; process != call->process && i < len; i++)
        VEC_PUSH(&call->journal, (struct overwritten){ process->tracee, to + i, old[i] });
    return tracee_write(process->tracee, to, bytes, len, &ignored);
}

static remote_addr return_address(const struct view *view, const struct view_thread *thread)
{
    remote_addr address = 0;
    view_read(&view->processes.items[thread->process], thread->edited->general.rsp, &address,
              sizeof address);
    return address;
}

struct view_thread *call_find(const struct call *call, const struct view *view,
                              const struct points *points)
{
    VEC_EACH(thread, &view->threads)
        if (!call->has_failed && thread->edited &&
            thread->edited->general.rsp < thread->general.rsp &&
            points_break_at(points, return_address(view, thread)))
            return thread;
    return NULL;
}

static void take_back_frame(struct call *call, const struct view_thread *thread)
{
    struct error ignored;
    for (; call->journal.len > 0; call->journal.len--) {
        struct overwritten *entry = &call->journal.items[call->journal.len - 1];
        if (entry->address >= thread->edited->general.rsp && entry->address < thread->general.rsp &&
            !tracee_write(entry->tracee, entry->address, &entry->byte, 1, &ignored))
            continue; /* it has died */
    }
}

static void end_twin(struct call *call)
{
    tracee_kill(&call->twin);
    if (call->process)
        *TAKE_PTR(call->process) = call->real;
}

static bool use_twin(struct call *call, struct view_process *process, struct error *err)
{
    if (call->process == process)
        return true;
    end_twin(call);
    if (!twin_make(&call->twin, process, err))
        return false;
    call->process = process;
    call->real = *process;
    process->tracee = &call->twin;
    return true;
}

struct view_stop call_make(struct call *call, struct view *view, struct view_thread *thread,
                           struct console *console)
{
    struct error err;
    int signal = SIGSYS;
    remote_addr goal = return_address(view, thread);
    bool has_twin = use_twin(call, &view->processes.items[thread->process], &err);
    take_back_frame(call, thread);
    call->has_failed =
        !has_twin || !twin_run(&call->twin, thread->edited, goal, console, &signal, &err);
    if (call->has_failed)
        console_say(console, "the call cannot finish: %s. The run itself is unchanged", err.text);
    return (struct view_stop){ .thread = thread->number,
                               .signal.si_signo = call->has_failed ? signal : SIGTRAP,
                               .is_breakpoint = !call->has_failed };
}

void call_end(struct call *call)
{
    end_twin(call);
    VEC_FREE(&call->journal);
    call->has_failed = false;
}
