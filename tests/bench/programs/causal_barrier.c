/* Two uneven halves meet at a barrier, and then one thread goes on alone. */
#include "causal.h"

static pthread_barrier_t barrier;

static void *longer(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        WORK(100 * on_percent); /* ON */
        pthread_barrier_wait(&barrier);
        WORK(2000);
        COZ_PROGRESS;
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void *shorter(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        WORK(70 * off_percent); /* OFF */
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    pthread_barrier_init(&barrier, NULL, 2);
    run_pair(argv, longer, shorter);
    return 0;
}
