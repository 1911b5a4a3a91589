/* The work whose rate is measured: THREADS threads each lock, add and unlock. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#ifndef THREADS
#define THREADS 3
#endif

static pthread_mutex_t counter_lock = PTHREAD_MUTEX_INITIALIZER;
static int counter;

static inline void *counter_add(void *unused)
{
    pthread_mutex_lock(&counter_lock);
    counter++;
    pthread_mutex_unlock(&counter_lock);
    return unused;
}

/* Once a process: the counter is not reset. */
static inline bool counter_run(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, counter_add, NULL) != 0)
            return false;
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return counter == THREADS;
}
