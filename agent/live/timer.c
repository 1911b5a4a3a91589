/* Gives the calling thread a timer on its own processor time. Its signal is SIGSTOP, which the
 * program can neither block, catch nor wait for, and which the supervisor never delivers. */
#include <asm/siginfo.h>
#include <asm/signal.h>
#include <linux/time.h>

#include "agent/live/abi.h"
#include "agent/live/call.h"

long timer_start(long first_ns, long period_ns, long stale_timer);

/* Returns the timer's id, or -errno. `stale_timer` is that of a thread that has ended, or -1. */
long timer_start(long first_ns, long period_ns, long stale_timer)
{
    if (stale_timer >= 0)
        call(__NR_timer_delete, stale_timer, 0, 0, 0, 0, 0);
    struct sigevent event = { .sigev_value.sival_int = RF_LIVE_TIMER_MARK,
                              .sigev_signo = SIGSTOP,
                              .sigev_notify = SIGEV_THREAD_ID };
    event.sigev_notify_thread_id = (int)call(__NR_gettid, 0, 0, 0, 0, 0, 0);
    struct itimerspec times = { .it_interval = { period_ns / SECOND_NS, period_ns % SECOND_NS },
                                .it_value = { first_ns / SECOND_NS, first_ns % SECOND_NS } };
    int timer = 0;
    long result =
        call(__NR_timer_create, CLOCK_THREAD_CPUTIME_ID, (long)&event, (long)&timer, 0, 0, 0);
    if (result == 0)
        result = call(__NR_timer_settime, timer, 0, (long)&times, 0, 0, 0);
    return result < 0 ? result : timer;
}
