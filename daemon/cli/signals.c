#include "daemon/cli/signals.h"

#include <signal.h>
#include <stdbool.h>

#include "daemon/os.h"

/* timeout(1) signals its child and then the whole group. That is one request, not two. */
#define SAME_INTERRUPT_NS 20000000

/* A handler has no other way to reach its state. */
static atomic_bool stop;
static _Atomic uint64_t first_interrupt_ns;

static void handle(int number, void (*handler)(int))
{
    struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART };
    sigaction(number, &action, NULL);
}

static void on_broken_pipe(int number)
{
    (void)number;
}

static void on_stop(int number)
{
    atomic_store(&stop, true);
    if (number != SIGINT)
        return;
    uint64_t now_ns = os_now_ns(), first_ns = 0;
    if (!atomic_compare_exchange_strong(&first_interrupt_ns, &first_ns, now_ns) &&
        now_ns > first_ns + SAME_INTERRUPT_NS) {
        handle(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
}

void signals_prepare(void)
{
    handle(SIGPIPE, on_broken_pipe);
    handle(SIGCHLD, SIG_DFL);
}

const atomic_bool *signals_catch_stop(void)
{
    handle(SIGINT, on_stop);
    handle(SIGTERM, on_stop);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* not under nohup */
        handle(SIGHUP, on_stop);
    return &stop;
}
