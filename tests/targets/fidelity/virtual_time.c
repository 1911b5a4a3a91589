/* Correct programs that would take hours if their time were real. */
#include <poll.h>
#include <semaphore.h>
#include <signal.h>

#include "../scenario.h"

static void *sleep_an_hour(void *unused)
{
    int64_t monotonic = now_ns(CLOCK_MONOTONIC), real = now_ns(CLOCK_REALTIME);
    time_t seconds = time(NULL);
    CHECK(sleep(3600) == 0);
    CHECK(now_ns(CLOCK_MONOTONIC) - monotonic >= HOUR && now_ns(CLOCK_REALTIME) - real >= HOUR);
    CHECK(time(NULL) - seconds >= 3600);
    return unused;
}

SCENARIO(an_hour_of_sleep)
{
    run_threads(2, sleep_an_hour);
}

static void *time_out_thrice(void *unused)
{
    int64_t began = now_ns(CLOCK_MONOTONIC);
    struct timespec deadline = timespec_of(began + HOUR);
    sem_t never;
    sem_init(&never, 0, 0);
    CHECK_ERROR(sem_clockwait(&never, CLOCK_MONOTONIC, &deadline), ETIMEDOUT);
    CHECK(poll(NULL, 0, HOUR / MS) == 0);
    deadline = timespec_of(now_ns(CLOCK_MONOTONIC) + HOUR);
    CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == 0);
    CHECK(now_ns(CLOCK_MONOTONIC) - began >= 3 * HOUR);
    return unused;
}

SCENARIO(hours_of_timeouts)
{
    run_threads(2, time_out_thrice);
}

SCENARIO(an_alarm_in_an_hour)
{
    sigset_t alarms;
    int number;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarms, NULL);
    int64_t began = now_ns(CLOCK_MONOTONIC);
    alarm(3600);
    CHECK(sigwait(&alarms, &number) == 0 && now_ns(CLOCK_MONOTONIC) - began >= HOUR);
}

static void *watch_the_clock(void *unused)
{
    uint64_t cycles = __builtin_ia32_rdtsc();
    for (int64_t end = now_ns(CLOCK_MONOTONIC) + MS; now_ns(CLOCK_MONOTONIC) < end;)
        continue;
    CHECK(__builtin_ia32_rdtsc() > cycles);
    return unused;
}

SCENARIO(busy_waiting_on_the_clock)
{
    run_threads(2, watch_the_clock);
}

static void *watch_the_seconds(void *unused)
{
    for (time_t end = time(NULL) + 3; time(NULL) < end;)
        continue;
    return unused;
}

SCENARIO(busy_waiting_on_a_coarse_clock)
{
    run_threads(2, watch_the_seconds);
}

SCENARIO(busy_waiting_on_a_coarse_clock_beside_a_watchdog)
{
    alarm(60);
    run_threads(1, watch_the_seconds);
}
