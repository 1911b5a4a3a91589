/* One race for each way of failing. Each passes when its threads run one after the other. */
#include <assert.h>
#include <stdatomic.h>

#include "../scenario.h"

static volatile int counter;

static void *add_one(void *unused)
{
    int seen = counter;
    counter = seen + 1;
    return unused;
}

static int count_to_two(void)
{
    run_threads(2, add_one);
    return counter;
}

SCENARIO(lost_update)
{
    count_to_two();
    assert(counter == 2);
}

SCENARIO(exit_code)
{
    if (count_to_two() != 2) {
        fputs("the count is wrong\n", stderr);
        exit(7);
    }
}

SCENARIO(wrong_output)
{
    printf("total %d\n", count_to_two());
}

SCENARIO(wrong_complaint)
{
    if (count_to_two() != 2)
        fputs("WARNING: lost an update\n", stderr);
}

/* Its arrivals depend on how many variables there are, and on nothing else about them. */
static void *add_after_getenv(void *unused)
{
    return getenv("NOT_SET_ANYWHERE") ? unused : add_one(unused);
}

SCENARIO(reads_environment)
{
    run_threads(2, add_after_getenv);
    assert(counter == 2);
}

static int value = 1;
static int *volatile pointer = &value;

static void *use_pointer(void *unused)
{
    if (pointer)
        counter = *pointer;
    return unused;
}

static void *clear_pointer(void *unused)
{
    pointer = NULL;
    return unused;
}

SCENARIO(null_pointer)
{
    run_pair(use_pointer, clear_pointer);
}

static volatile int divisor = 1;

static void *divide(void *unused)
{
    if (divisor)
        counter = 100 / divisor;
    return unused;
}

static void *clear_divisor(void *unused)
{
    divisor = 0;
    return unused;
}

SCENARIO(two_bugs)
{
    run_pair(use_pointer, clear_pointer);
    run_pair(divide, clear_divisor);
}

static void *use_object(void *unused)
{
    const volatile int *object = pointer;
    if (object)
        counter = object[2];
    return unused;
}

static void *free_object(void *unused)
{
    int *object = pointer;
    if (object) {
        pointer = NULL;
        free(object);
    }
    return unused;
}

SCENARIO(use_after_free)
{
    pointer = calloc(10, sizeof(int));
    run_pair(use_object, free_object);
}

SCENARIO(double_free)
{
    pointer = calloc(10, sizeof(int));
    run_pair(free_object, free_object);
}

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, journal = PTHREAD_MUTEX_INITIALIZER;

static void *lock_both(void *number)
{
    pthread_mutex_lock(number ? &journal : &accounts);
    pthread_mutex_lock(number ? &accounts : &journal);
    pthread_mutex_unlock(&accounts);
    pthread_mutex_unlock(&journal);
    return NULL;
}

SCENARIO(lock_order)
{
    run_threads(2, lock_both);
}

static atomic_bool stop;

static void *tick(void *unused)
{
    while (!stop)
        sleep_ns(100 * MS);
    return unused;
}

SCENARIO(lock_order_behind_a_timer)
{
    pthread_t ticker = start(tick, NULL);
    run_threads(2, lock_both);
    stop = true;
    join(ticker);
}

SCENARIO(endless_spin)
{
    count_to_two();
    while (counter != 2)
        continue;
}

static void *report_in(void *unused)
{
    counter = 1;
    return unused;
}

/* Fails only if the other thread is stalled for five seconds. */
SCENARIO(watchdog)
{
    pthread_t worker = start(report_in, NULL);
    sleep_ns(5 * SECOND);
    assert(counter == 1);
    join(worker);
}

SCENARIO(trapping_watchdog)
{
    pthread_t worker = start(report_in, NULL);
    sleep_ns(5 * SECOND);
    if (counter != 1) {
        fputs("the worker is late\n", stderr);
        __builtin_trap();
    }
    join(worker);
}
