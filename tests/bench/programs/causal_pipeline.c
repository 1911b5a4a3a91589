/* A producer, and a slower consumer behind a bounded queue. */
#include "causal.h"

#define CAPACITY 8

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int queued;

static void change_queue(int unless, int by)
{
    pthread_mutex_lock(&lock);
    while (queued == unless)
        pthread_cond_wait(&changed, &lock);
    queued += by;
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&changed);
}

static void *produce(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        WORK(7 * off_percent); /* OFF */
        change_queue(CAPACITY, 1);
    }
    return unused;
}

static void *consume(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        change_queue(0, -1);
        WORK(10 * on_percent); /* ON */
        COZ_PROGRESS;
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    run_pair(argv, produce, consume);
    return 0;
}
