/* Programs whose profiles are known. Work is measured in processor time where a test looks at
 * shares, so that a loaded machine does not change them. The tests find lines by their marks. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define MS 1000000L

static volatile uint64_t sink;

static long used_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static inline __attribute__((always_inline)) void stir(long rounds)
{
    uint64_t state = sink;
    for (long i = 0; i < rounds; i++)          /* STIR */
        state = (state ^ state >> 7) * 31 + 1; /* STIR */
    sink = state;
}

static inline __attribute__((always_inline)) void burn(long ms)
{
    for (long end = used_ns() + ms * MS; used_ns() < end;)
        stir(50000);
}

APART void heavy(void)
{
    burn(450);
}

APART void light(void)
{
    burn(150);
}

static void *run_light(void *unused)
{
    light();
    return unused;
}

static void family(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_light, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        heavy();
        _exit(0);
    }
    wait(NULL);
}

APART void *brief(void *unused)
{
    for (long end = used_ns() + MS / 2; used_ns() < end;)
        stir(5000);
    return unused;
}

static void brief_threads(void)
{
    for (int i = 0; i < 300; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, brief, NULL);
        pthread_join(thread, NULL);
    }
}

APART void *doze(void *unused)
{
    usleep(200000); /* DOZE */
    sink++;
    return unused;
}

static void waits(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, doze, NULL);
    pthread_join(thread, NULL); /* JOIN */
    light();
}

APART int compare_slowly(const void *left, const void *right)
{
    burn(100);
    return *(const int *)left - *(const int *)right;
}

APART void on_signal(int number)
{
    (void)number;
    burn(100);
}

APART void with_large_frame(void)
{
    volatile char untouched[40000];
    untouched[0] = 0;
    light();
    sink += untouched[0];
}

APART void read_clock(void)
{
    struct timespec now;
    for (long end = used_ns() + 100 * MS; used_ns() < end;)
        for (int i = 0; i < 1000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

static void awkward_stacks(void)
{
    int pair[] = { 2, 1 };
    qsort(pair, 2, sizeof *pair, compare_slowly);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    with_large_frame();
    read_clock();
}

APART void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        light();
    sink++;
}

static void deep(void)
{
    descend(200);
    descend(5000);
}

/* The first is unloaded before the second takes its place. */
static void plugins(char **paths)
{
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        ((void (*)(void))dlsym(library, "light"))();
        dlclose(library);
    }
}

APART void first(void)
{
    stir(6000);
}

APART void second(void)
{
    stir(4000);
}

APART void third(void)
{
    stir(2000);
}

/* A fixed amount of work, for counting and for slowing down. */
static void steady(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        first();
        second();
        third(); /* THIRD */
    }
}

APART void never_called(void)
{
    sink = 0;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "family") == 0)
        family();
    else if (strcmp(name, "brief_threads") == 0)
        brief_threads();
    else if (strcmp(name, "waits") == 0)
        waits();
    else if (strcmp(name, "awkward_stacks") == 0)
        awkward_stacks();
    else if (strcmp(name, "deep") == 0)
        deep();
    else if (strcmp(name, "plugins") == 0)
        plugins(argv + 2);
    else if (strcmp(name, "steady") == 0 && argc > 2)
        steady(strtol(argv[2], NULL, 10));
    else
        return 64;
    puts("done");
    return 0;
}
