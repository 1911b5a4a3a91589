#include "daemon/trace/ticker.h"

#include <signal.h>
#include <unistd.h>

#define TICK_NS 10000000

static void ignore_tick(int number)
{
    (void)number;
}

bool ticker_create(struct ticker *ticker, struct error *err)
{
    struct sigaction interrupts = { .sa_handler = ignore_tick };
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN };
    event._sigev_un._tid = gettid();
    sigset_t tick;
    sigemptyset(&tick);
    sigaddset(&tick, SIGRTMIN);
    pthread_sigmask(SIG_UNBLOCK, &tick, NULL);
    if (sigaction(SIGRTMIN, &interrupts, NULL) < 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &ticker->timer) < 0)
        return fail_errno(err, "making a timer");
    ticker->exists = true;
    return true;
}

void ticker_set(const struct ticker *ticker, bool on)
{
    ticker_set_period(ticker, on ? TICK_NS : 0);
}

void ticker_set_period(const struct ticker *ticker, long period_ns)
{
    struct timespec period = { 0, period_ns };
    timer_settime(ticker->timer, 0, &(struct itimerspec){ period, period }, NULL);
}

void ticker_delete(struct ticker *ticker)
{
    if (ticker->exists)
        timer_delete(ticker->timer);
    ticker->exists = false;
}
