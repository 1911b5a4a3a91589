#include "agent/readiness.h"

#include "agent/clock.h"
#include "agent/descriptor.h"
#include "agent/hold.h"
#include "agent/host.h"
#include "agent/sched.h"
#include "agent/signals.h"
#include "agent/socket.h"

#define NS_PER_MS 1000000
/* How long, in real time, another process gets to answer. */
#define OUTSIDE_PATIENCE_MS 2000
#define MAX_SELECTED 8192

static RUN struct list waiters;
/* What has happened that other processes have not been told of, and in which one, if just one. */
static RUN enum { NEWS_NONE, NEWS_READ, NEWS_WRITTEN } news;
static RUN const struct process *changer;
static RUN uint32_t outside_rounds;

enum wake readiness_wait(enum rf_wait wait, struct pollfd *polled, uint32_t count,
                         uint64_t deadline_ns)
{
    struct pollfd first = { .fd = -1 };
    if (count)
        PEEK(&first, polled);
    self->first_polled = first;
    self->polled = polled;
    self->polled_count = count;
    list_append(&waiters, &self->in_waiters);
    return sched_park(wait, (uint64_t)first.fd, deadline_ns);
}

/* Most wait for one descriptor, and one call serves all those. */
static bool wake_ready(bool unsure_too)
{
    struct pollfd singles[64];
    uint32_t count = 0, used = 0;
    bool woke = false;
    FIBER_EACH(fiber, &waiters, in_waiters)
        if (host_has(fiber) && fiber->polled_count == 1 && count < COUNT_OF(singles))
            singles[count++] = fiber->first_polled;
    if (count)
        SYS(poll, singles, count, 0);
    FIBER_EACH(fiber, &waiters, in_waiters) {
        if (!host_has(fiber))
            continue;
        bool is_ready = fiber->polled_count == 1 && used < count ? singles[used++].revents
                        : fiber->polled ? SYS(poll, fiber->polled, fiber->polled_count, 0) != 0
                                        : unsure_too;
        if (is_ready)
            sched_wake(fiber, WAKE_WOKEN);
        woke |= is_ready;
    }
    return woke;
}

void readiness_changed(bool may_unblock_readers)
{
    wake_ready(true);
    if (!host_has_made_others())
        return;
    changer = news == NEWS_NONE || changer == self->process ? self->process : NULL;
    news = MAX(news, may_unblock_readers ? NEWS_WRITTEN : NEWS_READ);
}

bool readiness_tell_others(bool even_for_reads)
{
    bool woke = false;
    if (news < (even_for_reads ? NEWS_READ : NEWS_WRITTEN))
        return false;
    news = NEWS_NONE;
    FIBER_EACH(fiber, &waiters, in_waiters) {
        if (fiber->process != changer) {
            sched_wake(fiber, WAKE_WOKEN);
            woke = true;
        }
    }
    return woke;
}

void readiness_tell(const struct process *process)
{
    FIBER_EACH(fiber, &waiters, in_waiters)
        if (fiber->process == process)
            sched_wake(fiber, WAKE_WOKEN);
}

bool readiness_any_unsure(void)
{
    FIBER_EACH(fiber, &waiters, in_waiters)
        if (!fiber->polled)
            return true;
    return false;
}

bool readiness_awaits_outside(void)
{
    return waiters.len && socket_has_outside_peer();
}

bool readiness_settle(void)
{
    if (!readiness_awaits_outside() || hold_any())
        return false;
    uint64_t patience_ms =
        MIN(clock_left_until(clock_next_deadline()) / NS_PER_MS, OUTSIDE_PATIENCE_MS);
    for (uint64_t waited_ms = 0; !wake_ready(false); waited_ms++) {
        if (waited_ms == patience_ms)
            return false;
        SYS(poll, NULL, 0, 1);
        if (host_has_made_others() && ++outside_rounds % OUTSIDE_PATIENCE_MS != 0) {
            news = NEWS_READ;
            changer = NULL;
            return readiness_tell_others(true);
        }
    }
    return true;
}

static uint64_t deadline_after_ms(int timeout_ms)
{
    return timeout_ms < 0 ? NEVER : clock_now_ns + (uint64_t)timeout_ms * NS_PER_MS;
}

/* Makes `call`, whose timeout is zero, until it reports something. */
static long wait_until_ready(struct call *call, struct pollfd *polled, uint32_t count,
                             uint64_t deadline_ns)
{
    for (;;) {
        long ready = sys_forward(call);
        if (ready != 0)
            return ready;
        enum wake why = readiness_wait(RF_WAIT_DESCRIPTOR, polled, count, deadline_ns);
        if (why != WAKE_WOKEN)
            return why == WAKE_TIMED_OUT ? sys_forward(call) : -EINTR;
    }
}

long on_poll(struct call *call)
{
    uint64_t deadline = deadline_after_ms((int)call->arg[2]);
    struct pollfd *polled = (struct pollfd *)call->arg[0], entry;
    uint32_t count = (uint32_t)call->arg[1];
    if (call->number == __NR_ppoll) {
        long error = clock_read_deadline(call->arg[2], CLOCK_RELATIVE, &deadline);
        if (error || (error = signals_mask_for_call(call->arg[3])))
            return error;
    }
    for (uint32_t i = 0; self->logs && i < count && PEEK(&entry, &polled[i]); i++)
        descriptor_watch((uint64_t)entry.fd, -1);
    struct call at_once = { __NR_poll, { call->arg[0], count, 0 } };
    return wait_until_ready(&at_once, count ? polled : &entry, count, deadline);
}

long on_epoll_ctl(struct call *call)
{
    descriptor_watch(call->arg[2], (int)call->arg[0]);
    return sys_forward(call);
}

long on_epoll_wait(struct call *call)
{
    uint64_t deadline = deadline_after_ms((int)call->arg[3]);
    long error = call->number == __NR_epoll_pwait2
                     ? clock_read_deadline(call->arg[3], CLOCK_RELATIVE, &deadline)
                     : 0;
    if (error || (call->number != __NR_epoll_wait && (error = signals_mask_for_call(call->arg[4]))))
        return error;
    struct pollfd set = { .fd = (int)call->arg[0], .events = POLLIN };
    struct call at_once = { __NR_epoll_wait, { call->arg[0], call->arg[1], call->arg[2], 0 } };
    return wait_until_ready(&at_once, &set, 1, deadline);
}

static long read_select_deadline(const struct call *call, uint64_t *deadline)
{
    time_value time;
    uint64_t mask_and_size[2] = { 0 };
    if (call->number == __NR_pselect6) {
        if (call->arg[5] && !PEEK(&mask_and_size, call->arg[5]))
            return -EFAULT;
        long error = clock_read_deadline(call->arg[4], CLOCK_RELATIVE, deadline);
        return error ? error : signals_mask_for_call(mask_and_size[0]);
    }
    if (!call->arg[4])
        return clock_read_deadline(0, CLOCK_RELATIVE, deadline);
    if (!PEEK(&time, call->arg[4]))
        return -EFAULT;
    struct timespec exact = { time.tv_sec + time.tv_usec / 1000000, time.tv_usec % 1000000 * 1000 };
    return clock_read_deadline((uint64_t)&exact, CLOCK_RELATIVE, deadline);
}

static void write_time_left(const struct call *call, uint64_t deadline)
{
    struct timespec exact = clock_timespec(clock_left_until(deadline));
    time_value rounded = clock_timeval(clock_left_until(deadline));
    if (deadline != NEVER && call->number == __NR_pselect6)
        POKE(call->arg[4], &exact);
    else if (deadline != NEVER)
        POKE(call->arg[4], &rounded);
}

/* Fills `polled` with what the three sets ask for. False if there is more than it holds. */
static bool list_selected(uint8_t sets[3][MAX_SELECTED / 8], uint32_t limit, struct pollfd *polled,
                          uint32_t room, uint32_t *count)
{
    static const short events[3] = { POLLIN, POLLOUT, POLLPRI };
    *count = 0;
    for (uint32_t fd = 0; fd < limit; fd++) {
        int wanted = 0;
        for (int i = 0; i < 3; i++)
            wanted |= sets[i][fd / 8] >> fd % 8 & 1 ? events[i] : 0;
        if (wanted && *count == room)
            return false;
        if (wanted)
            descriptor_watch(fd, -1);
        if (wanted)
            polled[(*count)++] = (struct pollfd){ .fd = (int)fd, .events = (short)wanted };
    }
    return true;
}

long on_select(struct call *call)
{
    uint8_t sets[3][MAX_SELECTED / 8];
    uint64_t deadline;
    uint32_t limit = MIN((uint32_t)call->arg[0], MAX_SELECTED), count;
    size_t size = ROUND_UP(limit, 64) / 8;
    long result = (int)call->arg[0] < 0 ? -EINVAL : read_select_deadline(call, &deadline);
    if (result)
        return result;
    for (int i = 0; i < 3; i++) {
        memset(sets[i], 0, size);
        if (call->arg[1 + i] && !sys_copy(sets[i], (const void *)call->arg[1 + i], size))
            return -EFAULT;
    }
    struct pollfd polled[256];
    bool listed = list_selected(sets, limit, polled, COUNT_OF(polled), &count);
    for (enum wake why = WAKE_WOKEN; why == WAKE_WOKEN;) {
        time_value zero = { 0 };
        result = SYS(select, limit, call->arg[1], call->arg[2], call->arg[3], &zero);
        if (result != 0)
            break;
        why = readiness_wait(RF_WAIT_DESCRIPTOR, listed ? polled : NULL, listed ? count : 0,
                             deadline);
        result = why == WAKE_INTERRUPTED ? -EINTR : 0;
        for (int i = 0; i < 3 && why != WAKE_TIMED_OUT; i++)
            if (call->arg[1 + i])
                sys_copy((void *)call->arg[1 + i], sets[i], size);
    }
    write_time_left(call, deadline);
    return result;
}
