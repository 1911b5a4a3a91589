/* Job queue with one worker that drains the queue and leaves when told to stop.
 * The stop flag is atomic but is set and broadcast without the mutex. If that happens between
 * the worker's test of the flag and its wait, the wake-up is lost and the join never returns. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { JOBS = 6 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static int queue[JOBS], head, tail;
static atomic_bool stopping;
static long result;

static void *worker(void *arg)
{
    pthread_mutex_lock(&lock);
    for (;;) {
        while (head == tail && !atomic_load(&stopping)) { /* RACE */
            pthread_cond_wait(&wake, &lock);              /* RACE */
        }
        if (head == tail)
            break;
        int job = queue[head++];
        pthread_mutex_unlock(&lock);
        result += (long)job * job;
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
    return arg;
}

static void submit(int job)
{
    pthread_mutex_lock(&lock);
    queue[tail++] = job;
    pthread_cond_signal(&wake);
    pthread_mutex_unlock(&lock);
}

static void request_stop(void)
{
#ifdef FIXED
    pthread_mutex_lock(&lock);
    atomic_store(&stopping, 1);
    pthread_mutex_unlock(&lock);
#else
    atomic_store(&stopping, 1); /* RACE */
#endif
    pthread_cond_broadcast(&wake); /* RACE */
}

int main(void)
{
    pthread_t t;
    for (int i = 1; i <= JOBS; i++)
        submit(i);
    pthread_create(&t, NULL, worker, NULL);
    request_stop();
    pthread_join(t, NULL);
    assert(result == 91);
    printf("%ld\n", result);
    return 0;
}
