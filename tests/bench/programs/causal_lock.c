/* Two workers, who spend more time under a lock than outside it. */
#include "causal.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *work(void *unused)
{
    for (long i = 0; i < rounds; i++) {
        WORK(40 * off_percent); /* OFF */
        pthread_mutex_lock(&lock);
        WORK(60 * on_percent); /* ON */
        COZ_PROGRESS;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    run_pair(argv, work, work);
    return 0;
}
