#include "daemon/campaign/hunt.h"

#include <stdarg.h>
#include <stdio.h>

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
