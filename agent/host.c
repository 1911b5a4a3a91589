#include "agent/host.h"

#include <asm/signal.h>
#include <linux/futex.h>
#include <linux/sched.h>

#include "agent/descriptor.h"
#include "agent/signal_fd.h"
#include "agent/timer.h"

KEPT struct host *host_own;

static COMMON struct host runner;
/* A host that is done may not have gone to sleep yet, so its place is not reused at once. */
static COMMON struct host others[2 * RF_MAX_PROCESSES];
static RUN uint32_t made;
static KEPT bool is_retired;
static KEPT struct host *being_forked;
/* Fibers' stacks are shared, so a new host must start on another. */
static KEPT _Alignas(16) uint64_t fork_stack[1024];

bool host_is_runner(void)
{
    return host_is(&runner);
}

bool host_has_made_others(void)
{
    return made > 0;
}

struct host *host_become_runner(void)
{
    runner = (struct host){ .real_pid = (uint32_t)SYS(getpid, 0) };
    return host_own = &runner;
}

static void pass_baton(struct host *to, struct fiber *fiber)
{
    to->next = fiber;
    /* Release: pairs with the acquire in await_baton(), so the next host sees all that this one
     * did. */
    __atomic_store_n(&to->baton, 1, __ATOMIC_RELEASE);
    SYS(futex, &to->baton, FUTEX_WAKE, 1);
}

static struct fiber *await_baton(void)
{
    while (is_retired)
        SYS(pause, 0);
    while (!__atomic_exchange_n(&host_own->baton, 0, __ATOMIC_ACQUIRE))
        SYS(futex, &host_own->baton, FUTEX_WAIT, 0, NULL);
    if (host_own->next) {
        self = host_own->next;
        timer_deliver();
        signal_fd_notify(self->process);
    }
    return host_own->next;
}

void host_run(struct fiber *fiber)
{
    while (fiber && (fiber = fiber_enter(fiber))) {
        pass_baton(fiber->process->host, fiber);
        fiber = await_baton();
    }
}

void host_serve(struct fiber *fiber)
{
    host_run(fiber ? fiber : await_baton());
    pass_baton(&runner, NULL);
    for (;;)
        SYS(pause, 0);
}

struct host *host_assign(struct process *process)
{
    struct host *host;
    bool is_taken;
    do {
        host = &others[made++ % COUNT_OF(others)];
        is_taken = false;
        PROCESS_EACH(other)
            is_taken |= made > COUNT_OF(others) && other->threads && other->host == host;
    } while (is_taken);
    *host = (struct host){ 0 };
    return process->host = host;
}

static _Noreturn void begin_forked(void)
{
    host_own = being_forked;
    descriptor_forget_snapshot();
    host_serve(NULL);
}

long host_fork(struct process *process)
{
    struct host *old = process->host;
    /* The child returns from the system call to the address on top of its stack. */
    uint64_t *top = &fork_stack[COUNT_OF(fork_stack) - 2];
    *top = (uint64_t)begin_forked;
    being_forked = host_assign(process);
    long pid = SYS(clone, CLONE_PARENT | SIGCHLD, top);
    if (pid < 0)
        process->host = old;
    else
        process->host->real_pid = (uint32_t)pid;
    return MIN(pid, 0);
}

void host_retire(void)
{
    is_retired = !host_is_runner();
    if (is_retired && shared.retired_count < RF_MAX_LISTED)
        shared.retired[shared.retired_count++] = host_own->real_pid;
}
