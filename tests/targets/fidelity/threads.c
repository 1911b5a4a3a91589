/* Correct ways for threads to start, wait and end. */
#include <semaphore.h>
#include <stdatomic.h>
#include <ucontext.h>

#include "../scenario.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int count;
static sem_t done;

static void *count_one(void *unused)
{
    count++;
    return unused;
}

static void unlock_and_count(void *mutex)
{
    count++;
    pthread_mutex_unlock(mutex);
}

static void *wait_for_ever(void *unused)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_cleanup_push(unlock_and_count, &lock);
    for (;;)
        pthread_cond_wait(&never, &lock);
    pthread_cleanup_pop(true);
    return unused;
}

static void *read_for_ever(void *fd)
{
    char byte;
    return (void *)read(*(int *)fd, &byte, 1);
}

SCENARIO(cancellation)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    pthread_t threads[] = { start(wait_for_ever, NULL), start(read_for_ever, ends) };
    sched_yield();
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK(pthread_cancel(threads[i]) == 0 && join(threads[i]) == PTHREAD_CANCELED);
    CHECK(count == 1 && pthread_mutex_trylock(&lock) == 0);
}

static void *outlive_main(void *main_thread)
{
    CHECK(join((pthread_t)main_thread) == &count);
    count++;
    return NULL;
}

static void check_counted(void)
{
    CHECK(count == 1);
}

SCENARIO(main_thread_ends_first)
{
    CHECK(atexit(check_counted) == 0);
    start(outlive_main, (void *)pthread_self());
    pthread_exit(&count);
}

static void *post_done(void *unused)
{
    sem_post(&done);
    return unused;
}

SCENARIO(detached_threads)
{
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    sem_init(&done, 0, 0);
    for (int i = 0; i < 6; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &detached, post_done, NULL) == 0);
        if (i % 2) /* later threads may reuse the stacks of these */
            CHECK(sem_wait(&done) == 0 && sem_wait(&done) == 0);
    }
}

static pthread_key_t key;
static __thread intptr_t own = -1;

static void destroy_value(void *value)
{
    CHECK(*(intptr_t *)value == own);
    free(value);
    count++;
}

static void *keep_value(void *number)
{
    CHECK(own == -1 && !pthread_getspecific(key));
    intptr_t *value = malloc(sizeof *value);
    *value = own = (intptr_t)number;
    pthread_setspecific(key, value);
    sched_yield();
    CHECK(own == (intptr_t)number && pthread_getspecific(key) == value);
    return NULL;
}

SCENARIO(thread_local_destructors)
{
    pthread_key_create(&key, destroy_value);
    run_threads(3, keep_value);
    CHECK(count == 3 && own == -1);
}

static void *start_children(void *unused)
{
    CHECK(gettid() != getpid());
    run_threads(2, count_one);
    return unused;
}

SCENARIO(nested_threads)
{
    CHECK(gettid() == getpid());
    run_threads(2, start_children);
    CHECK(count == 4);
}

static void *count_after_all_have_started(void *barrier)
{
    pthread_barrier_wait(barrier);
    return count_one(NULL);
}

SCENARIO(thousand_threads)
{
    static pthread_t threads[1000];
    pthread_barrier_t barrier;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&barrier, NULL, COUNT_OF(threads));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK(pthread_create(&threads[i], &small, count_after_all_have_started, &barrier) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
    CHECK(count == COUNT_OF(threads));
}

static __thread ucontext_t caller, coroutine;

static void generate(void)
{
    for (own = 0; own < 3; own++) {
        count++;
        swapcontext(&coroutine, &caller);
    }
}

static void *drive_coroutine(void *unused)
{
    char stack[1 << 16];
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
    coroutine.uc_link = &caller;
    makecontext(&coroutine, generate, 0);
    for (int i = 0; i <= 3; i++)
        CHECK(swapcontext(&caller, &coroutine) == 0 && own == i);
    return unused;
}

SCENARIO(coroutines)
{
    run_threads(2, drive_coroutine);
    CHECK(count == 6);
}

static pthread_spinlock_t spin_lock;
static int guarded;

static void *add_under_spin_locks(void *unused)
{
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    static int also_guarded;
    pthread_spin_lock(&spin_lock);
    int seen = guarded;
    sched_yield();
    guarded = seen + 1;
    pthread_spin_unlock(&spin_lock);
    while (atomic_flag_test_and_set(&taken)) /* no pause to give it away */
        continue;
    CHECK(also_guarded++ == 0);
    sched_yield();
    also_guarded--;
    atomic_flag_clear(&taken);
    return unused;
}

SCENARIO(spin_locks)
{
    pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
    run_threads(3, add_under_spin_locks);
    CHECK(guarded == 3);
}

static void *poll_under_lock(void *unused)
{
    for (int seen = 0; !seen;) {
        pthread_mutex_lock(&lock);
        seen = guarded;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void *set_under_lock(void *unused)
{
    pthread_mutex_lock(&lock);
    guarded = 1;
    pthread_mutex_unlock(&lock);
    return unused;
}

SCENARIO(polling_under_a_mutex)
{
    run_pair(poll_under_lock, set_under_lock);
}

static atomic_bool stop;

static void *work_until_stopped(void *unused)
{
    static volatile uint64_t work;
    while (!stop)
        work++;
    return unused;
}

static void *stop_soon(void *unused)
{
    sleep_ns(MS);
    stop = true;
    return unused;
}

SCENARIO(stop_flag)
{
    run_pair(work_until_stopped, stop_soon);
}

static void *reread_for_a_while(void *unused)
{
    for (int i = 0; i < 100000; i++)
        CHECK(!stop);
    return unused;
}

SCENARIO(finite_loop_that_looks_like_a_spin)
{
    run_threads(2, reread_for_a_while);
}

static void *keep_rounding_mode(void *number)
{
    const unsigned rounding = 3 << 13, mine = (unsigned)(intptr_t)number << 13;
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~rounding) | mine);
    double sum = 0;
    for (int i = 0; i < 4; i++) {
        sum += 0.5 + (double)(intptr_t)number;
        count++;
        __asm__ volatile("" : "+x"(sum));
    }
    sched_yield();
    CHECK((__builtin_ia32_stmxcsr() & rounding) == mine && sum == 2 + 4 * (intptr_t)number);
    return NULL;
}

SCENARIO(floating_point_state)
{
    run_threads(3, keep_rounding_mode);
}

static void *await_a_name(void *unused)
{
    char name[16];
    CHECK(sem_wait(&done) == 0);
    CHECK(pthread_getname_np(pthread_self(), name, sizeof name) == 0 &&
          strcmp(name, "worker") == 0);
    return unused;
}

SCENARIO(naming_another_thread)
{
    char own[16], name[16];
    CHECK(sem_init(&done, 0, 0) == 0 && pthread_getname_np(pthread_self(), own, sizeof own) == 0);
    pthread_t thread = start(await_a_name, NULL);
    CHECK(pthread_getname_np(thread, name, sizeof name) == 0 && *own && strcmp(name, own) == 0);
    CHECK(pthread_setname_np(thread, "worker") == 0);
    CHECK(pthread_getname_np(thread, name, sizeof name) == 0 && strcmp(name, "worker") == 0);
    CHECK(sem_post(&done) == 0);
    join(thread);
}
