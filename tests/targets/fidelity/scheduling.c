/* Correct uses of priorities, affinity and processor time. */
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "../scenario.h"

static void *check_inherited(void *unused)
{
    CHECK(sched_getscheduler(0) == SCHED_BATCH && getpriority(PRIO_PROCESS, 0) == 19);
    CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }) == 0);
    return unused;
}

SCENARIO(policies_are_checked_kept_and_inherited)
{
    struct sched_param param = { 5 };
    CHECK_ERROR(sched_setscheduler(0, SCHED_OTHER, &param), EINVAL);
    CHECK_ERROR(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 0 }), EINVAL);
    CHECK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 }) == 0);
    CHECK(setpriority(PRIO_PROCESS, 0, 100) == 0);
    run_threads(2, check_inherited);
    CHECK(sched_getscheduler(0) == SCHED_BATCH);
    CHECK(sched_getparam(0, &param) == 0 && param.sched_priority == 0);
}

static void *pin_to_last_cpu(void *unused)
{
    cpu_set_t set;
    int last = CPU_SETSIZE - 1;
    CHECK(sched_getaffinity(0, sizeof set, &set) == 0);
    while (!CPU_ISSET(last, &set))
        last--;
    CPU_ZERO(&set);
    CHECK_ERROR(sched_setaffinity(0, sizeof set, &set), EINVAL);
    CPU_SET(last, &set);
    CHECK(pthread_setaffinity_np(pthread_self(), sizeof set, &set) == 0);
    CHECK(sched_getaffinity(0, sizeof set, &set) == 0 && CPU_COUNT(&set) == 1);
    CHECK(sched_getcpu() == last);
    return unused;
}

SCENARIO(affinity_is_kept_for_each_thread)
{
    cpu_set_t before, after;
    CHECK(sched_getaffinity(0, sizeof before, &before) == 0);
    run_threads(2, pin_to_last_cpu);
    CHECK(sched_getaffinity(0, sizeof after, &after) == 0 && CPU_EQUAL(&before, &after));
}

static void *sleep_then_compute(void *unused)
{
    clockid_t own;
    CHECK(pthread_getcpuclockid(pthread_self(), &own) == 0);
    usleep(300000);
    CHECK(now_ns(own) < 200 * MS);
    for (int64_t end = now_ns(own) + MS; now_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
    return unused;
}

SCENARIO(sleeping_uses_no_processor_time)
{
    struct timespec time;
    run_threads(2, sleep_then_compute);
    int64_t used = now_ns(CLOCK_PROCESS_CPUTIME_ID);
    CHECK(used >= 2 * MS && used < 250 * MS);
    CHECK_ERROR(clock_gettime(INT32_MIN, &time), EINVAL);
}

static volatile sig_atomic_t has_expired;

static void note_expiry(int number)
{
    has_expired = number;
}

SCENARIO(timers_of_processor_time_fire_only_when_it_is_used)
{
    signal(SIGVTALRM, note_expiry);
    CHECK(setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 50000 }, NULL) == 0);
    usleep(100000);
    CHECK(!has_expired);
    while (!has_expired)
        continue;
}

SCENARIO(a_blocked_timer_counts_overruns)
{
    sigset_t alarms;
    siginfo_t info;
    timer_t timer;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    CHECK(sigprocmask(SIG_BLOCK, &alarms, NULL) == 0 &&
          timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){ { 0, 10 }, { 0, 10 } }, NULL) == 0);
    usleep(200000);
    CHECK(sigwaitinfo(&alarms, &info) == SIGALRM && info.si_overrun >= 10000000);
    CHECK(sigwaitinfo(&alarms, &info) == SIGALRM);
}
