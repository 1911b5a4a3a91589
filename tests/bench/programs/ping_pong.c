/* The worst case for a profiler that sees every switch: two threads that do nothing else. */
#include <pthread.h>
#include <semaphore.h>

#define ROUNDS 100000

static sem_t ping, pong;

static void *answer(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        sem_wait(&ping);
        sem_post(&pong);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    sem_init(&ping, 0, 0);
    sem_init(&pong, 0, 0);
    pthread_create(&thread, NULL, answer, NULL);
    for (int i = 0; i < ROUNDS; i++) {
        sem_post(&ping);
        sem_wait(&pong);
    }
    return pthread_join(thread, NULL);
}
