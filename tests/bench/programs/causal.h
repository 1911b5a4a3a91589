/* For programs with a line on the critical path and a hot one off it, each marked by a comment.
 * They take the number of rounds, then the percentage of its work that each of the two still does.
 */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#ifdef WITH_COZ
#include <coz.h>
#else
#define COZ_PROGRESS
#endif

/* A unit is about a microsecond. All of the loop belongs to the line that uses this. */
#define WORK(units)                                            \
    for (long left = 1000L * (units), x = 3; left > 0; left--) \
    __asm__ volatile("imul %0, %0" : "+r"(x))

static long rounds, on_percent, off_percent;

/* Each has a processor of its own, or the true gain would depend on where the kernel put them. */
static inline pthread_t start_on(int processor, void *(*routine)(void *))
{
    pthread_t thread;
    pthread_attr_t attributes;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(processor, &only);
    if (pthread_attr_init(&attributes) ||
        pthread_attr_setaffinity_np(&attributes, sizeof only, &only) ||
        pthread_create(&thread, &attributes, routine, NULL))
        exit(2);
    return thread;
}

static inline void run_pair(char **argv, void *(*first)(void *), void *(*second)(void *))
{
    rounds = strtol(argv[1], NULL, 10);
    on_percent = strtol(argv[2], NULL, 10);
    off_percent = strtol(argv[3], NULL, 10);
    pthread_t threads[] = { start_on(0, first), start_on(1, second) };
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}
