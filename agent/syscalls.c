#include "agent/syscalls.h"

#include "agent/child.h"
#include "agent/clock.h"
#include "agent/descriptor.h"
#include "agent/file_control.h"
#include "agent/file_guard.h"
#include "agent/futex.h"
#include "agent/identity.h"
#include "agent/memory.h"
#include "agent/path.h"
#include "agent/priority.h"
#include "agent/process.h"
#include "agent/readiness.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/signal_fd.h"
#include "agent/signal_frame.h"
#include "agent/signal_sending.h"
#include "agent/signals.h"
#include "agent/socket.h"
#include "agent/store_buffer.h"
#include "agent/thread.h"
#include "agent/timer.h"
#include "agent/transfer.h"

#define SYSCALL_LENGTH 2
#define SC_PATHS (SC_PATH0 | SC_PATH1 | SC_PATH2 | SC_PATH3)

struct rule {
    long (*handler)(struct call *call);
    uint32_t flags;
};

static long forward(struct call *call)
{
    return sys_forward(call);
}

static long succeed(struct call *call)
{
    (void)call;
    return 0;
}

static long deny(struct call *call)
{
    (void)call;
    return -EPERM;
}

static long absent(struct call *call)
{
    (void)call;
    return -ENOSYS;
}

static const struct rule rules[] = {
#define ROW(name, flags, handler) [__NR_##name] = { handler, flags },
#include "agent/syscalls.def"
#undef ROW
};

/* Out of line: the buffers would otherwise deepen every call's stack. */
__attribute__((noinline)) static long call_with_paths(const struct rule *rule, struct call *call)
{
    struct path_buffer buffers[2];
    size_t used = 0;
    for (int i = 0; i < 4; i++)
        if (rule->flags & (SC_PATH0 << i))
            path_prepare(call, i, rule->flags & SC_CHANGES, &buffers[used++]);
    return file_guard_result(call, rule->handler(call));
}

static long apply_rule(const struct rule *rule, struct call *call)
{
    if (rule->flags & SC_SNAPSHOT)
        run_need_snapshot();
    if (rule->flags & SC_SPOILS)
        run_spoil();
    if ((rule->flags & SC_PID) && !identity_translate_pid(&call->arg[0]))
        return -ESRCH;
    if ((rule->flags & SC_FD) && !descriptor_use(call->arg[0], rule->flags & SC_CHANGES))
        return -EBADF;
    long result = rule->flags & SC_PATHS ? call_with_paths(rule, call) : rule->handler(call);
    if (rule->flags & SC_NEW_FD)
        descriptor_opened(result, 0);
    bool is_plain_file =
        (rule->flags & SC_FD) && call->number != __NR_flock && !descriptor_may_block(call->arg[0]);
    bool only_takes = rule->handler == on_read || rule->handler == on_recvmmsg ||
                      rule->handler == on_epoll_wait || rule->handler == on_accept;
    if ((rule->flags & SC_CHANGES) && !is_plain_file && !(only_takes && result <= 0))
        readiness_changed(!only_takes);
    return result;
}

static long serve(const struct rule *rule, struct call *call)
{
    store_buffer_close();
    run_trace((uint64_t)call->number);
    if (!(rule->flags & SC_IDLE))
        sched_note_progress();
    if (rule->flags & SC_CLOCK)
        sched_note_clock_read();
    clock_advance(shared.setting.tick_ns);
    long result = apply_rule(rule, call);
    sched_count_call();
    return result;
}

void syscalls_serve(void)
{
    uint64_t *r = self->regs.r;
    struct call call = { (int)r[RF_RAX],
                         { r[RF_RDI], r[RF_RSI], r[RF_RDX], r[RF_R10], r[RF_R8], r[RF_R9] } };
    long result = -ENOSYS; /* for calls newer than the table, as an older kernel would say */
    if ((uint64_t)call.number < COUNT_OF(rules)) {
        const struct rule *rule = &rules[call.number];
        if (!rule->handler)
            run_refuse(RF_NO_ROW, call.number);
        result = rule->flags & SC_PASS ? sys_forward(&call) : serve(rule, &call);
    }
    if (call.number == __NR_rt_sigreturn || (result == -ERESTARTSYS && signals_restart_calls()))
        return;
    r[RF_RAX] = (uint64_t)(result == -ERESTARTSYS ? -EINTR : result);
    r[RF_RCX] = self->regs.rip += SYSCALL_LENGTH;
    r[RF_R11] = self->regs.flags;
}
