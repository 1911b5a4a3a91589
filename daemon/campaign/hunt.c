#include "daemon/campaign/hunt.h"

#include <stdarg.h>
#include <stdio.h>

/* About the longest that a batch keeps the lock. */
#define SPINNING_NS 300000

/* A worker that sleeps leaves its core idle, and waking it takes longer than the wait would have.
 */
void hunt_lock(struct hunt *hunt)
{
    for (uint64_t until_ns = 0; pthread_mutex_trylock(&hunt->lock) != 0;) {
        until_ns = until_ns ?: os_now_ns() + SPINNING_NS;
        if (os_now_ns() > until_ns) {
            pthread_mutex_lock(&hunt->lock);
            return;
        }
        __builtin_ia32_pause();
    }
}

void hunt_end(struct hunt *hunt)
{
    pthread_mutex_lock(&hunt->lock);
    atomic_store(&hunt->is_over, true);
    pthread_cond_broadcast(&hunt->changed);
    pthread_cond_signal(&hunt->ended);
    pthread_mutex_unlock(&hunt->lock);
}

void hunt_fail(struct hunt *hunt, enum loss loss, const struct error *err)
{
    pthread_mutex_lock(&hunt->lock);
    if (!hunt->failed) {
        hunt->error = *err;
        hunt->progress.loss = loss;
    }
    hunt->failed = true;
    pthread_mutex_unlock(&hunt->lock);
    hunt_end(hunt);
}

void hunt_note(struct hunt *hunt, const char *format, ...)
{
    struct error line;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(line.text, sizeof line.text, format, args);
    va_end(args);
    pthread_mutex_lock(&hunt->lock);
    hunt->listener->on_note(hunt->listener->context, line.text);
    pthread_mutex_unlock(&hunt->lock);
}

void hunt_distrust(struct hunt *hunt, enum restart slower, const char *why)
{
    pthread_mutex_lock(&hunt->lock);
    bool is_news = slower > hunt->restart;
    hunt->restart = MAX(hunt->restart, slower);
    pthread_mutex_unlock(&hunt->lock);
    if (is_news)
        hunt_note(hunt, "%s; from now on runs restart by %s, which is slower", why,
                  restart_name(slower));
}
