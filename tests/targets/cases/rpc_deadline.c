/* A call with a 3 s deadline to a device that answers after 1.5 s.
 * The completion thread checks that the call is still wanted, unlocks, and then stores the reply.
 * If the deadline passes in that gap, the caller has withdrawn its buffer: a null store. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

struct reply {
    int status, value;
};

static struct call {
    pthread_mutex_t lock;
    pthread_cond_t finished;
    struct reply *out;
    int done, abandoned;
} call = { .lock = PTHREAD_MUTEX_INITIALIZER, .finished = PTHREAD_COND_INITIALIZER };

static int read_sensor(void)
{
    struct timespec settle = { 1, 500000000 };
    while (nanosleep(&settle, &settle) != 0 && errno == EINTR)
        ;
    return 217;
}

static void *complete(void *arg)
{
    struct call *c = arg;
    int value = read_sensor();

    pthread_mutex_lock(&c->lock);
    if (c->abandoned) { /* RACE */
        pthread_mutex_unlock(&c->lock);
        return NULL;
    }
#ifndef FIXED
    pthread_mutex_unlock(&c->lock);
#endif
    *c->out = (struct reply){ 0, value }; /* RACE */
#ifndef FIXED
    pthread_mutex_lock(&c->lock);
#endif
    c->done = 1;
    pthread_cond_signal(&c->finished);
    pthread_mutex_unlock(&c->lock);
    return NULL;
}

static int await_reply(struct call *c, int seconds)
{
    struct timespec deadline;
    int rc = 0;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;

    pthread_mutex_lock(&c->lock);
    while (!c->done && rc != ETIMEDOUT)
        rc = pthread_cond_timedwait(&c->finished, &c->lock, &deadline);
    int done = c->done;
    if (!done) {
        c->abandoned = 1; /* RACE */
        c->out = NULL;    /* RACE */
    }
    pthread_mutex_unlock(&c->lock);
    return done;
}

int main(void)
{
    struct reply reply;
    pthread_t t;
    call.out = &reply;
    pthread_create(&t, NULL, complete, &call);
    if (await_reply(&call, 3))
        printf("value %d\n", reply.value);
    else
        puts("timed out");
    pthread_join(t, NULL);
    return 0;
}
