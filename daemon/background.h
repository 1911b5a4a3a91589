/* A thread for chores. It takes no signals, since the engines wait for those on threads of their
 * own. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Sets errno on failure. */
static inline bool background_start(pthread_t *thread, void *(*chore)(void *), void *context)
{
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int error = pthread_create(thread, &attributes, chore, context);
    pthread_attr_destroy(&attributes);
    errno = error;
    return error == 0;
}
