/* A service totals its client table from a SIGUSR1 handler when a monitor thread asks.
 * Removing a client clears the last slot before shrinking the count. A signal delivered
 * between the two stores makes the handler follow a null entry. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

enum { CLIENTS = 6 };

struct client {
    int queued_bytes;
};

static struct client storage[CLIENTS];
static struct client *volatile table[CLIENTS];
static volatile sig_atomic_t client_count, reported_bytes;
static pthread_t service;

static void on_status(int sig)
{
    int sum = 0;
    (void)sig;
    for (int i = 0; i < client_count; i++)
        sum += table[i]->queued_bytes; /* RACE */
    reported_bytes = sum;
}

static void client_remove(int slot)
{
#ifdef FIXED
    sigset_t block, saved;
    sigemptyset(&block);
    sigaddset(&block, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &block, &saved);
#endif
    int last = client_count - 1;
    table[slot] = table[last];
    table[last] = NULL;  /* RACE */
    client_count = last; /* RACE */
#ifdef FIXED
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
#endif
}

static void *monitor(void *arg)
{
    pthread_kill(service, SIGUSR1);
    return arg;
}

int main(void)
{
    struct sigaction sa = { .sa_handler = on_status, .sa_flags = SA_RESTART };
    pthread_t t;
    for (int i = 0; i < CLIENTS; i++) {
        storage[i].queued_bytes = 100 * i;
        table[i] = &storage[i];
    }
    client_count = CLIENTS;
    sigemptyset(&sa.sa_mask);
    sigaction(SIGUSR1, &sa, NULL);
    service = pthread_self();

    pthread_create(&t, NULL, monitor, NULL);
    client_remove(1);
    client_remove(3);
    pthread_join(t, NULL);
    printf("%d clients, %d bytes reported\n", client_count, reported_bytes);
    return 0;
}
