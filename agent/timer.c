#include "agent/timer.h"

#include <linux/poll.h>
#include <linux/signal.h>

#include "agent/clock.h"
#include "agent/descriptor.h"
#include "agent/process.h"
#include "agent/readiness.h"
#include "agent/run.h"
#include "agent/sched.h"

#define INTERVAL_TIMERS 3 /* ITIMER_REAL, ITIMER_VIRTUAL and ITIMER_PROF */

enum timer_kind { TIMER_UNUSED, TIMER_SILENT, TIMER_SIGNALS, TIMER_DESCRIPTOR };

struct timer {
    enum timer_kind kind;
    struct process *process; /* NULL for a descriptor that another has inherited */
    int id;                  /* as timer_create gave it; below 0 for an interval timer */
    uint64_t undelivered;    /* expiries that came while another process ran */
    bool is_set;
    bool is_pending; /* its signal is, so it only counts overruns until that is taken */
    int clock, signal;
    uint32_t object, descriptors; /* of a timerfd: its identity, and how many lead to it */
    uint32_t tid;                 /* to signal, or 0 for the process */
    uint32_t overrun;
    uint64_t deadline, interval_ns, value;
};

struct interval_value { /* struct itimerval */
    time_value it_interval, it_value;
};

static COMMON struct timer timers[16384];
static RUN uint32_t timer_end; /* none is in use from here on */

void timer_deliver(void)
{
    for (struct timer *timer = timers; timer < timers + timer_end; timer++) {
        int fd = timer->undelivered ? descriptor_find(timer->object) : -1;
        if (fd >= 0) {
            SYS(write, fd, &timer->undelivered, sizeof timer->undelivered);
            timer->undelivered = 0;
        }
    }
}

static void fire(struct timer *timer, uint64_t expiries)
{
    if (timer->kind == TIMER_DESCRIPTOR) {
        timer->undelivered += expiries;
        timer_deliver();
        PROCESS_EACH(process)
            if (!timer->process || process == timer->process)
                readiness_tell(process);
        return;
    }
    struct fiber *to = timer->tid ? fiber_find(timer->tid) : NULL;
    struct signal_info info = { .number = timer->signal, .code = SI_KERNEL };
    if (timer->id >= 0)
        info = (struct signal_info){ .number = timer->signal,
                                     .code = SI_TIMER,
                                     .timer = (uint32_t)timer->id,
                                     .overrun = (uint32_t)expiries - 1,
                                     .value = timer->value };
    if (timer->tid && !to)
        return;
    timer->is_pending = signals_send(timer->process, to, info) == SIGNAL_QUEUED;
}

/* Moves the deadline past the present, and returns how often it has expired. */
static uint64_t catch_up(struct timer *timer)
{
    if (!timer->is_set || timer->deadline > clock_now_ns)
        return 0;
    uint64_t expiries =
        1 + (timer->interval_ns ? (clock_now_ns - timer->deadline) / timer->interval_ns : 0);
    timer->deadline = clock_add(timer->deadline, expiries * timer->interval_ns);
    timer->is_set = timer->interval_ns != 0;
    return expiries;
}

void timer_note_taken(const struct process *process, struct signal_info *info)
{
    for (struct timer *timer = timers; timer < timers + timer_end; timer++) {
        if (!timer->is_pending || timer->process != process || timer->signal != info->number ||
            (info->code == SI_TIMER ? timer->id != (int)info->timer : timer->id >= 0))
            continue;
        uint64_t missed = catch_up(timer);
        if (info->code == SI_TIMER)
            timer->overrun = info->overrun = (uint32_t)MIN(info->overrun + missed, INT32_MAX);
        timer->is_pending = false;
        if (timer->is_set)
            clock_expect_hold(timer->deadline);
    }
}

/* One of processor time gets no nearer while every thread waits. */
static bool is_running(const struct timer *timer)
{
    return timer->is_set && timer->kind != TIMER_SILENT && !timer->is_pending &&
           (!clock_counts_cpu(timer->clock) || self->state == RF_RUNNING || sched_has_ready());
}

bool timer_sit_out(uint64_t idle_ns)
{
    bool any = false;
    for (struct timer *timer = timers; timer < timers + timer_end; timer++) {
        if (timer->is_set && clock_counts_cpu(timer->clock)) {
            timer->deadline = clock_add(timer->deadline, idle_ns);
            any = true;
        }
    }
    return any;
}

uint64_t timer_fire_due(void)
{
    uint64_t next = NEVER;
    for (struct timer *timer = timers; timer < timers + timer_end; timer++) {
        if (is_running(timer) && timer->deadline <= clock_now_ns)
            fire(timer, catch_up(timer));
        if (is_running(timer))
            next = MIN(next, timer->deadline);
    }
    return next;
}

bool timer_any_single(void)
{
    for (const struct timer *timer = timers; timer < timers + timer_end; timer++)
        if (is_running(timer) && !timer->interval_ns && timer->deadline != NEVER)
            return true;
    return false;
}

static uint64_t time_left_ns(const struct timer *timer)
{
    if (!timer->is_set)
        return 0;
    if (timer->deadline > clock_now_ns)
        return timer->deadline - clock_now_ns;
    return timer->interval_ns
               ? timer->interval_ns - (clock_now_ns - timer->deadline) % timer->interval_ns
               : 0;
}

/* A `value_ns` of 0 disarms it. */
static void set(struct timer *timer, uint64_t value_ns, uint64_t interval_ns, int clock)
{
    if (value_ns && timer->kind != TIMER_SILENT)
        run_start();
    timer->is_set = value_ns != 0;
    timer->is_pending = false;
    timer->interval_ns = interval_ns;
    timer->deadline = clock_deadline_of(value_ns, clock);
    if (timer->is_set && timer->deadline != NEVER)
        clock_expect(timer->deadline);
}

static struct timer *find_unused(long call_number)
{
    struct timer *timer = timers;
    while (timer < timers + timer_end && timer->kind != TIMER_UNUSED)
        timer++;
    if (timer == timers + COUNT_OF(timers))
        run_refuse(RF_NO_ROOM, call_number);
    timer_end = MAX(timer_end, (uint32_t)(timer - timers) + 1);
    *timer = (struct timer){ 0 };
    return timer;
}

static struct timer *find_timer(int id)
{
    for (struct timer *timer = timers; timer < timers + timer_end; timer++)
        if (timer->process == self->process && timer->id == id && timer->kind != TIMER_DESCRIPTOR)
            return timer;
    return NULL;
}

static struct timer *interval_timer(uint64_t which)
{
    static const int signals[INTERVAL_TIMERS] = { SIGALRM, SIGVTALRM, SIGPROF };
    if (which >= INTERVAL_TIMERS)
        return NULL;
    run_need_snapshot();
    struct timer *timer = find_timer(-1 - (int)which);
    if (!timer)
        *(timer = find_unused(__NR_setitimer)) =
            (struct timer){ .kind = TIMER_SIGNALS,
                            .clock =
                                which == ITIMER_REAL ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID,
                            .process = self->process,
                            .id = -1 - (int)which,
                            .signal = signals[which] };
    return timer;
}

long on_alarm(struct call *call)
{
    struct timer *timer = interval_timer(ITIMER_REAL);
    uint64_t left_ns = time_left_ns(timer);
    set(timer, (uint32_t)call->arg[0] * NS_PER_S, 0, CLOCK_RELATIVE);
    return left_ns ? (long)MAX(1, (left_ns + NS_PER_S / 2) / NS_PER_S) : 0;
}

static long get_interval_timer(const struct timer *timer, uint64_t to)
{
    struct interval_value old = { clock_timeval(timer->interval_ns),
                                  clock_timeval(time_left_ns(timer)) };
    return POKE(to, &old) ? 0 : -EFAULT;
}

long on_getitimer(struct call *call)
{
    const struct timer *timer = interval_timer((uint32_t)call->arg[0]);
    return timer ? get_interval_timer(timer, call->arg[1]) : -EINVAL;
}

static bool span_of_timeval(time_value time, uint64_t *span_ns)
{
    return (uint64_t)time.tv_usec < 1000000 &&
           clock_span_of((struct timespec){ time.tv_sec, time.tv_usec * 1000 }, span_ns);
}

long on_setitimer(struct call *call)
{
    struct timer *timer = interval_timer((uint32_t)call->arg[0]);
    struct interval_value new = { 0 };
    uint64_t value_ns, interval_ns;
    if (call->arg[1] && !PEEK(&new, call->arg[1]))
        return -EFAULT;
    if (!timer || !span_of_timeval(new.it_value, &value_ns) ||
        !span_of_timeval(new.it_interval, &interval_ns))
        return -EINVAL;
    struct timer old = *timer;
    set(timer, value_ns, interval_ns, CLOCK_RELATIVE);
    return call->arg[2] ? get_interval_timer(&old, call->arg[2]) : 0;
}

long on_timer_create(struct call *call)
{
    struct timer *timer = find_unused(call->number);
    int id = (int)(timer - timers), clock = (int)call->arg[0];
    sigevent_t event = { .sigev_value.sival_int = id, .sigev_signo = SIGALRM };
    if (call->arg[1] && !PEEK(&event, call->arg[1]))
        return -EFAULT;
    bool silent = event.sigev_notify == SIGEV_NONE;
    uint32_t tid =
        event.sigev_notify == SIGEV_THREAD_ID ? (uint32_t)event.sigev_notify_thread_id : 0;
    if (!clock_exists(clock) || (tid && !fiber_find(tid)) ||
        (!silent && (event.sigev_signo < 1 || event.sigev_signo > SIGNAL_COUNT)))
        return -EINVAL;
    if (!POKE(call->arg[2], &id))
        return -EFAULT;
    *timer = (struct timer){ .kind = silent ? TIMER_SILENT : TIMER_SIGNALS,
                             .process = self->process,
                             .id = id,
                             .clock = clock,
                             .signal = event.sigev_signo,
                             .tid = tid,
                             .value = (uint64_t)event.sigev_value.sival_ptr };
    return 0;
}

static struct timer *posix_timer(uint64_t id)
{
    return (int)id >= 0 ? find_timer((int)id) : NULL;
}

static struct timer *descriptor_timer(uint64_t fd)
{
    for (struct timer *timer = timers; timer < timers + timer_end; timer++)
        if (timer->kind == TIMER_DESCRIPTOR && timer->object == descriptor_object(fd))
            return timer;
    return NULL;
}

static long get_time(const struct timer *timer, uint64_t to)
{
    if (!timer)
        return -EINVAL;
    struct itimerspec old = { clock_timespec(timer->interval_ns),
                              clock_timespec(time_left_ns(timer)) };
    return POKE(to, &old) ? 0 : -EFAULT;
}

static long set_time(struct timer *timer, const struct call *call)
{
    struct itimerspec new;
    uint64_t value_ns, interval_ns;
    if (!PEEK(&new, call->arg[2]))
        return -EFAULT;
    if (!timer || !clock_span_of(new.it_value, &value_ns) ||
        !clock_span_of(new.it_interval, &interval_ns))
        return -EINVAL;
    struct timer old = *timer;
    set(timer, value_ns, interval_ns, call->arg[1] & TIMER_ABSTIME ? timer->clock : CLOCK_RELATIVE);
    return call->arg[3] ? get_time(&old, call->arg[3]) : 0;
}

long on_timer_settime(struct call *call)
{
    return set_time(posix_timer(call->arg[0]), call);
}

long on_timer_gettime(struct call *call)
{
    return get_time(posix_timer(call->arg[0]), call->arg[1]);
}

long on_timer_getoverrun(struct call *call)
{
    const struct timer *timer = posix_timer(call->arg[0]);
    return timer ? (long)timer->overrun : -EINVAL;
}

long on_timer_delete(struct call *call)
{
    struct timer *timer = posix_timer(call->arg[0]);
    if (!timer)
        return -EINVAL;
    *timer = (struct timer){ 0 };
    return 0;
}

long on_timerfd_create(struct call *call)
{
    int clock = (int)call->arg[0];
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC &&
        (clock < CLOCK_BOOTTIME || clock > CLOCK_BOOTTIME_ALARM))
        return -EINVAL;
    struct timer *timer = find_unused(call->number);
    long fd =
        descriptor_opened(SYS(eventfd2, 0, call->arg[1]), FD_TIMER); /* the flags are the same */
    if (fd >= 0)
        *timer = (struct timer){ .kind = TIMER_DESCRIPTOR,
                                 .process = self->process,
                                 .clock = clock,
                                 .object = descriptor_object((uint64_t)fd),
                                 .descriptors = 1 };
    return fd;
}

long on_timerfd_settime(struct call *call)
{
    struct timer *timer = descriptor_timer(call->arg[0]);
    struct pollfd expired = { .fd = (int)call->arg[0], .events = POLLIN };
    uint64_t expiries;
    if (timer && SYS(poll, &expired, 1, 0) == 1)
        SYS(read, expired.fd, &expiries, sizeof expiries);
    return set_time(timer, call);
}

long on_timerfd_gettime(struct call *call)
{
    return get_time(descriptor_timer(call->arg[0]), call->arg[1]);
}

void timer_copy_descriptor(int fd, bool to_child)
{
    struct timer *timer = descriptor_timer((uint64_t)fd);
    if (timer)
        timer->descriptors++;
    if (timer && to_child)
        timer->process = NULL;
}

void timer_close_descriptor(int fd)
{
    struct timer *timer = descriptor_timer((uint64_t)fd);
    if (timer && --timer->descriptors == 0)
        *timer = (struct timer){ 0 };
}

void timer_forget_process(bool keeps_interval_timers)
{
    for (struct timer *timer = timers; timer < timers + timer_end; timer++)
        if (timer->process == self->process && timer->kind != TIMER_DESCRIPTOR &&
            !(keeps_interval_timers && timer->id < 0))
            *timer = (struct timer){ 0 };
}
