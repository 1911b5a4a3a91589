#include "agent/clock.h"

#include <linux/resource.h>
#include <linux/times.h>

#include "agent/hold.h"
#include "agent/probe.h"
#include "agent/process.h"
#include "agent/run.h"
#include "agent/sched.h"
#include "agent/timer.h"

#define UPTIME_AT_START_NS (1000 * NS_PER_S)
#define CLOCK_OF_THREAD 4
#define CLOCK_KIND 3 /* all set, it is a descriptor's clock */
#define CYCLES_PER_NS 3
#define NS_PER_CLOCK_TICK 10000000 /* USER_HZ is 100 */
/* Programs ask for centuries when they mean "for ever". */
#define FOR_EVER_NS (NS_PER_S * 3600 * 24 * 365 * 20)

RUN uint64_t clock_now_ns;
/* Nothing is due before this, though nothing need be due then. */
static RUN uint64_t quiet_until_ns;

static void move_on(uint64_t span_ns)
{
    clock_now_ns += span_ns;
    if (clock_now_ns < quiet_until_ns)
        return;
    uint64_t deadline = clock_next_deadline();
    uint64_t limit = hold_end_expired();
    quiet_until_ns = MIN(deadline, limit);
}

void clock_advance(uint64_t span_ns)
{
    self->cpu_ns += span_ns;
    self->process->cpu_ns += span_ns;
    move_on(span_ns);
}

void clock_jump(uint64_t span_ns)
{
    bool has_cpu_timers = timer_sit_out(span_ns);
    move_on(span_ns);
    if (has_cpu_timers)
        quiet_until_ns = 0;
}

uint64_t clock_next_deadline(void)
{
    uint64_t timer = timer_fire_due();
    uint64_t sleeper = sched_wake_sleepers();
    return MIN(timer, sleeper);
}

void clock_expect_hold(uint64_t limit_ns)
{
    quiet_until_ns = MIN(quiet_until_ns, limit_ns);
}

void clock_expect(uint64_t deadline_ns)
{
    clock_expect_hold(deadline_ns);
    run_result.longest_wait_ns = MAX(run_result.longest_wait_ns, clock_left_until(deadline_ns));
}

uint64_t clock_read_cycles(void)
{
    clock_advance(shared.setting.tick_ns);
    return (UPTIME_AT_START_NS + clock_now_ns) * CYCLES_PER_NS;
}

bool clock_counts_cpu(int clock)
{
    /* Negative ids name the CPU clock of a given process or thread. */
    return clock < CLOCK_RELATIVE || clock == CLOCK_PROCESS_CPUTIME_ID ||
           clock == CLOCK_THREAD_CPUTIME_ID;
}

/* NULL if there is no such thread or process. clock_getcpuclockid() puts the id's complement above
 * three bits, of which one says that it is a thread's. */
static const uint64_t *cpu_time_of(int clock)
{
    uint32_t id = clock < 0 ? (uint32_t) ~(clock >> 3) : 0;
    if (clock < 0 ? clock & CLOCK_OF_THREAD : clock == CLOCK_THREAD_CPUTIME_ID) {
        const struct fiber *thread = id ? fiber_find(id) : self;
        return thread ? &thread->cpu_ns : NULL;
    }
    static const uint64_t of_init = 0;
    const struct process *process = id ? process_find(id) : self->process;
    return process ? &process->cpu_ns : id == 1 ? &of_init : NULL;
}

bool clock_exists(int clock)
{
    if (clock_counts_cpu(clock))
        return (clock > 0 || (clock & CLOCK_KIND) != CLOCK_KIND) && cpu_time_of(clock);
    return clock <= CLOCK_TAI && clock != CLOCK_SGI_CYCLE && clock != CLOCK_RELATIVE;
}

static uint64_t offset_ns(int clock)
{
    bool is_date = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ||
                   clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
    return is_date ? shared.setting.epoch_s * NS_PER_S : UPTIME_AT_START_NS;
}

static uint64_t read_ns(int clock)
{
    if (!clock_counts_cpu(clock))
        return clock_now_ns + offset_ns(clock);
    const uint64_t *used_ns = cpu_time_of(clock);
    return used_ns ? *used_ns : 0;
}

bool clock_span_of(struct timespec time, uint64_t *span_ns)
{
    if (time.tv_sec < 0 || (uint64_t)time.tv_nsec >= NS_PER_S)
        return false;
    uint64_t seconds = (uint64_t)time.tv_sec;
    *span_ns = seconds >= NEVER / NS_PER_S ? NEVER : seconds * NS_PER_S + (uint64_t)time.tv_nsec;
    return true;
}

uint64_t clock_deadline_of(uint64_t time_ns, int clock)
{
    if (clock_counts_cpu(clock)) {
        time_ns -= MIN(time_ns, read_ns(clock));
        clock = CLOCK_RELATIVE;
    }
    uint64_t deadline = clock == CLOCK_RELATIVE ? clock_add(clock_now_ns, time_ns)
                                                : time_ns - MIN(time_ns, offset_ns(clock));
    return clock_left_until(deadline) > FOR_EVER_NS ? NEVER : deadline;
}

long clock_read_deadline(uint64_t timespec, int clock, uint64_t *deadline_ns)
{
    struct timespec time;
    *deadline_ns = NEVER;
    if (!timespec)
        return 0;
    if (!PEEK(&time, timespec))
        return -EFAULT;
    if (!clock_span_of(time, deadline_ns))
        return -EINVAL;
    *deadline_ns = clock_deadline_of(*deadline_ns, clock);
    return 0;
}

struct timespec clock_timespec(uint64_t span_ns)
{
    return (struct timespec){ (long)(span_ns / NS_PER_S), (long)(span_ns % NS_PER_S) };
}

time_value clock_timeval(uint64_t span_ns)
{
    return (time_value){ (long)(span_ns / NS_PER_S), (long)(span_ns % NS_PER_S / 1000) };
}

long on_clock_gettime(struct call *call)
{
    int clock = (int)call->arg[0];
    if (!clock_exists(clock))
        return -EINVAL;
    struct timespec now = clock_timespec(read_ns(clock));
    return POKE(call->arg[1], &now) ? 0 : -EFAULT;
}

long on_clock_getres(struct call *call)
{
    if (!clock_exists((int)call->arg[0]))
        return -EINVAL;
    struct timespec resolution = clock_timespec(1);
    return !call->arg[1] || POKE(call->arg[1], &resolution) ? 0 : -EFAULT;
}

long on_gettimeofday(struct call *call)
{
    time_value now = clock_timeval(clock_now_ns + offset_ns(CLOCK_REALTIME));
    struct timezone utc = { 0 };
    if (call->arg[0] && !POKE(call->arg[0], &now))
        return -EFAULT;
    return !call->arg[1] || POKE(call->arg[1], &utc) ? 0 : -EFAULT;
}

long on_time(struct call *call)
{
    long now = clock_timespec(clock_now_ns + offset_ns(CLOCK_REALTIME)).tv_sec;
    return !call->arg[0] || POKE(call->arg[0], &now) ? now : -EFAULT;
}

long on_times(struct call *call)
{
    struct tms used = { .tms_utime = (long)(self->process->cpu_ns / NS_PER_CLOCK_TICK),
                        .tms_cutime = (long)(self->process->reaped_cpu_ns / NS_PER_CLOCK_TICK) };
    if (call->arg[0] && !POKE(call->arg[0], &used))
        return -EFAULT;
    return (long)((clock_now_ns + UPTIME_AT_START_NS) / NS_PER_CLOCK_TICK);
}

long on_getrusage(struct call *call)
{
    int who = (int)call->arg[0];
    if (who != RUSAGE_SELF && who != RUSAGE_THREAD && who != RUSAGE_CHILDREN)
        return -EINVAL;
    uint64_t used_ns = who == RUSAGE_THREAD ? self->cpu_ns
                       : who == RUSAGE_SELF ? self->process->cpu_ns
                                            : self->process->reaped_cpu_ns;
    struct rusage usage = { .ru_utime = clock_timeval(used_ns), .ru_maxrss = used_ns ? 8192 : 0 };
    return POKE(call->arg[1], &usage) ? 0 : -EFAULT;
}

static long sleep_until(uint64_t request, int clock, uint64_t remaining)
{
    uint64_t deadline;
    long error = request ? clock_read_deadline(request, clock, &deadline) : -EFAULT;
    if (error)
        return error;
    if (deadline <= clock_now_ns) {
        probe_yield();
        return 0;
    }
    if (sched_park(RF_WAIT_SLEEP, 0, deadline) == WAKE_TIMED_OUT)
        return 0;
    struct timespec left = clock_timespec(clock_left_until(deadline));
    return !remaining || POKE(remaining, &left) ? -EINTR : -EFAULT;
}

long on_nanosleep(struct call *call)
{
    return sleep_until(call->arg[0], CLOCK_RELATIVE, call->arg[1]);
}

long on_clock_nanosleep(struct call *call)
{
    int clock = (int)call->arg[0];
    if (!clock_exists(clock) || clock == CLOCK_THREAD_CPUTIME_ID)
        return -EINVAL;
    if (call->arg[1] & TIMER_ABSTIME)
        return sleep_until(call->arg[2], clock, 0);
    return sleep_until(call->arg[2], CLOCK_RELATIVE, call->arg[3]);
}
