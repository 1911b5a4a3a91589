/* A server's settings, which one thread reloads while another serves a request.
 *
 * Every access is under the lock, so there is no data race for a detector to see. But serve()
 * lets go of the lock between checking the settings and using them, and a reload that starts in
 * that gap takes them away. The gap is nanoseconds wide and the reload comes milliseconds later,
 * so rerunning the program does not show the crash. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

struct settings {
    int max_clients;
};

static struct settings initial = { 10 }, reloaded = { 20 };
static struct settings *current = &initial;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void publish(struct settings *settings)
{
    pthread_mutex_lock(&lock);
    current = settings;
    pthread_mutex_unlock(&lock);
}

static void *reload(void *unused)
{
    usleep(5000);
    publish(NULL); /* the old settings are out of date, and the new ones not read yet */
    publish(&reloaded);
    return unused;
}

static void *serve(void *unused)
{
    pthread_mutex_lock(&lock);
    bool configured = current != NULL;
    pthread_mutex_unlock(&lock);
    if (!configured)
        return unused;

    pthread_mutex_lock(&lock);
    int max_clients = current->max_clients;
    pthread_mutex_unlock(&lock);
    printf("serving up to %d clients\n", max_clients);
    return unused;
}

int main(void)
{
    pthread_t server, reloader;
    pthread_create(&server, NULL, serve, NULL);
    pthread_create(&reloader, NULL, reload, NULL);
    pthread_join(server, NULL);
    pthread_join(reloader, NULL);
    return 0;
}
