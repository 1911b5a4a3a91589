/* Programs that would notice being sampled or paused. Each spends some time in burn(). */
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "scenario.h"

#define BIG_WRITE (4 << 20)

__attribute__((noinline)) static void burn(int64_t ns)
{
    for (int64_t end = now_ns(CLOCK_THREAD_CPUTIME_ID) + ns; now_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 20000; i++)
            continue;
}

static void *burn_a_while(void *unused)
{
    burn(150 * MS);
    return unused;
}

SCENARIO(blocks_every_signal)
{
    sigset_t all, pending;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    run_threads(2, burn_a_while);
    burn(30 * MS);
    CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
}

static volatile sig_atomic_t caught[NSIG];

static void count_signal(int number)
{
    caught[number]++;
}

SCENARIO(catches_every_signal_and_profiles_itself)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, count_signal);
    struct timeval period = { 0, 2000 };
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){ period, period }, NULL) == 0);
    do
        burn(150 * MS);
    while (!caught[SIGPROF]);
    for (int number = 1; number < NSIG; number++)
        CHECK(number == SIGPROF || !caught[number]);
}

/* These calls fail with EINTR after any stop. */
static void *wait_briefly(void *unused)
{
    int poller = epoll_create1(0);
    sigset_t none;
    sigemptyset(&none);
    for (int i = 0; i < 30; i++) {
        burn(MS);
        CHECK(epoll_wait(poller, &(struct epoll_event){ 0 }, 1, 2) == 0);
        CHECK_ERROR(sigtimedwait(&none, NULL, &(struct timespec){ 0, MS }), EAGAIN);
    }
    return unused;
}

SCENARIO(allows_no_interruption)
{
    run_pair(wait_briefly, burn_a_while);
}

/* Natively the child's SIGCHLD is dropped, and wakes nobody. */
SCENARIO(waits_while_a_child_ends)
{
    int poller = epoll_create1(0), ends[2];
    CHECK(pipe(ends) == 0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){ .events = EPOLLIN }) ==
          0);
    for (int64_t share = 1; share <= 2; share++) {
        if (fork() == 0) {
            burn(share * 60 * MS);
            _exit(share == 2 && write(ends[1], "", 1) != 1);
        }
    }
    CHECK(epoll_wait(poller, &(struct epoll_event){ 0 }, 1, -1) == 1);
    while (wait(NULL) > 0)
        continue;
}

static int channel[2];

static void *write_all_at_once(void *unused)
{
    static unsigned char bytes[BIG_WRITE];
    for (int i = 0; i < BIG_WRITE; i++)
        bytes[i] = (unsigned char)(i % 251);
    for (int i = 0; i < 10; i++)
        CHECK(write(channel[1], bytes, BIG_WRITE) == BIG_WRITE);
    close(channel[1]);
    return unused;
}

static void *read_and_check(void *unused)
{
    unsigned char bytes[4096];
    long total = 0;
    for (ssize_t got; (got = read(channel[0], bytes, sizeof bytes)) != 0; total += got)
        CHECK(got > 0 && bytes[0] == total % BIG_WRITE % 251);
    CHECK(total == 10L * BIG_WRITE);
    burn(150 * MS);
    return unused;
}

SCENARIO(allows_no_short_write)
{
    CHECK(pipe(channel) == 0);
    run_pair(write_all_at_once, read_and_check);
}

/* A signal's frame would not fit. */
static void *burn_at_the_end_of_the_stack(void *unused)
{
    pthread_attr_t attributes;
    void *lowest;
    size_t size;
    burn(1); /* so that the loader has bound its calls */
    CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &lowest, &size) == 0);
    volatile char filler[(char *)&size - (char *)lowest - 800];
    filler[0] = 0;
    burn(150 * MS);
    return filler[0] ? NULL : unused;
}

SCENARIO(has_no_stack_to_spare)
{
    join(start(burn_at_the_end_of_the_stack, NULL));
}

static void *burn_briefly(void *unused)
{
    burn(MS / 2);
    return unused;
}

static int count_timers(void)
{
    FILE *list = fopen("/proc/self/timers", "r");
    int count = 0;
    for (char line[256]; list && fgets(line, sizeof line, list);)
        count += strncmp(line, "ID:", 3) == 0;
    if (list)
        fclose(list);
    return count;
}

SCENARIO(makes_many_short_threads)
{
    for (int i = 0; i < 100; i++)
        run_threads(2, burn_briefly);
    CHECK(count_timers() < 50);
    burn(150 * MS);
}
