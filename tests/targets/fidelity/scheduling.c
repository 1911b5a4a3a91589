/* Correct uses of priorities, affinity and processor time. */
#include <sched.h>
#include <sys/resource.h>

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
