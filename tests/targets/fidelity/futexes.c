/* Correct uses of everything that libc builds on futexes. */
#include <linux/futex.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "../scenario.h"

#define THREADS 3
#define ROUNDS 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static int counter;

static void *add_under_lock(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        CHECK(pthread_mutex_lock(&lock) == 0);
        counter++;
        CHECK(pthread_mutex_unlock(&lock) == 0);
    }
    return unused;
}

static void *take_turn(void *number)
{
    pthread_mutex_lock(&lock);
    while (counter != THREADS - 1 - (intptr_t)number) {
        struct timespec deadline = timespec_of(now_ns(CLOCK_REALTIME) + 20 * MS);
        int error = pthread_cond_timedwait(&changed, &lock, &deadline);
        CHECK(error == 0 || error == ETIMEDOUT);
    }
    counter++;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

SCENARIO(condition_variable_with_timeouts)
{
    run_threads(THREADS, take_turn);
    CHECK(counter == THREADS);
}

static void *wait_in_vain(void *number)
{
    clockid_t clock = number ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    int64_t deadline_ns = now_ns(clock) + 2 * MS;
    struct timespec deadline = timespec_of(deadline_ns);
    int error;
    pthread_mutex_lock(&lock);
    while ((error = pthread_cond_clockwait(&changed, &lock, clock, &deadline)) == 0)
        continue;
    CHECK(error == ETIMEDOUT && now_ns(clock) >= deadline_ns);
    pthread_mutex_unlock(&lock);
    return NULL;
}

SCENARIO(timeouts_never_come_early)
{
    run_threads(2, wait_in_vain);
}

static void *add_under_semaphore(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        CHECK(sem_wait(&semaphore) == 0);
        counter++;
        CHECK(sem_post(&semaphore) == 0);
    }
    return unused;
}

SCENARIO(semaphores)
{
    sem_init(&semaphore, 0, 1);
    run_threads(THREADS, add_under_semaphore);
    CHECK(counter == THREADS * ROUNDS && sem_trywait(&semaphore) == 0);
    struct timespec deadline = timespec_of(now_ns(CLOCK_REALTIME) + MS);
    CHECK_ERROR(sem_timedwait(&semaphore, &deadline), ETIMEDOUT);
}

static pthread_barrier_t barrier;
static atomic_int arrivals, leaders;

static void *cross_barriers(void *unused)
{
    for (int round = 1; round <= ROUNDS; round++) {
        arrivals++;
        leaders += pthread_barrier_wait(&barrier) != 0;
        CHECK(arrivals >= round * THREADS);
    }
    return unused;
}

SCENARIO(barriers)
{
    pthread_barrier_init(&barrier, NULL, THREADS);
    run_threads(THREADS, cross_barriers);
    CHECK(leaders == ROUNDS && pthread_barrier_destroy(&barrier) == 0);
}

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static volatile int left, right;

static void *read_and_write(void *unused)
{
    pthread_rwlock_rdlock(&table_lock);
    CHECK(left == right);
    pthread_rwlock_unlock(&table_lock);
    pthread_rwlock_wrlock(&table_lock);
    left++;
    right++;
    pthread_rwlock_unlock(&table_lock);
    return unused;
}

SCENARIO(read_write_locks)
{
    run_threads(THREADS, read_and_write);
    CHECK(left == THREADS && right == THREADS);
}

static void remake_lock(int robustness, int protocol)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    CHECK(pthread_mutex_init(&lock, &attributes) == 0);
}

static void *die_holding_lock(void *unused)
{
    CHECK(pthread_mutex_lock(&lock) == 0);
    sem_post(&semaphore);
    sched_yield();
    return unused;
}

static void recover_from_dead_owner(int protocol)
{
    remake_lock(PTHREAD_MUTEX_ROBUST, protocol);
    sem_init(&semaphore, 0, 0);
    pthread_t owner = start(die_holding_lock, NULL);
    sem_wait(&semaphore);
    CHECK(pthread_mutex_lock(&lock) == EOWNERDEAD);
    CHECK(pthread_mutex_consistent(&lock) == 0 && pthread_mutex_unlock(&lock) == 0);
    join(owner);
    run_threads(2, add_under_lock);
}

SCENARIO(robust_mutex)
{
    recover_from_dead_owner(PTHREAD_PRIO_NONE);
}

SCENARIO(robust_priority_inheritance_mutex)
{
    recover_from_dead_owner(PTHREAD_PRIO_INHERIT);
}

static void *fail_to_lock(void *unused)
{
    struct timespec deadline = timespec_of(now_ns(CLOCK_REALTIME) + MS);
    CHECK(pthread_mutex_trylock(&lock) == EBUSY);
    CHECK(pthread_mutex_timedlock(&lock, &deadline) == ETIMEDOUT);
    return unused;
}

SCENARIO(priority_inheritance_mutex)
{
    remake_lock(PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_INHERIT);
    run_threads(THREADS, add_under_lock);
    CHECK(counter == THREADS * ROUNDS && pthread_mutex_lock(&lock) == 0);
    run_threads(1, fail_to_lock);
    CHECK(pthread_mutex_unlock(&lock) == 0);
}

static void initialise(void)
{
    sched_yield();
    counter++;
}

static void *call_once(void *unused)
{
    static pthread_once_t control = PTHREAD_ONCE_INIT;
    pthread_once(&control, initialise);
    CHECK(counter == 1);
    return unused;
}

SCENARIO(once)
{
    run_threads(THREADS, call_once);
}

static atomic_uint gate, second_gate;

static long futex(atomic_uint *word, int operation, long value, long other, long expected)
{
    return syscall(SYS_futex, word, operation, value, other, &second_gate, expected);
}

static void *wait_at_gate(void *unused)
{
    while (!gate)
        futex(&gate, FUTEX_WAIT_PRIVATE, 0, 0, 0);
    return unused;
}

static void *open_gate(void *unused)
{
    gate = 1;
    CHECK_ERROR(futex(&gate, FUTEX_WAIT_PRIVATE, 0, 0, 0), EAGAIN);
    CHECK_ERROR(futex(&gate, FUTEX_CMP_REQUEUE_PRIVATE, 0, 1, 0), EAGAIN);
    long moved = futex(&gate, FUTEX_CMP_REQUEUE_PRIVATE, 0, 1, 1);
    CHECK(moved >= 0 && futex(&second_gate, FUTEX_WAKE_PRIVATE, 1, 0, 0) == moved);
    return unused;
}

SCENARIO(requeue)
{
    run_pair(wait_at_gate, open_gate);
}
