/* Settings table behind a writer-preferring rwlock.
 * Following an alias takes the read lock a second time. A reload that queues for the write
 * lock between the two read locks blocks the inner one, and is itself blocked by the outer. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static struct setting {
    const char *name, *alias_of;
    int value;
} settings[] = {
    { "io.timeout", NULL, 30 },
    { "io.retries", NULL, 3 },
    { "timeout", "io.timeout", 0 },
};

static struct setting *find(const char *name)
{
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        if (strcmp(settings[i].name, name) == 0)
            return &settings[i];
    return NULL;
}

static int setting_get(const char *name)
{
    pthread_rwlock_rdlock(&lock); /* RACE */
    struct setting *s = find(name);
    int value = s ? s->value : -1;
    if (s && s->alias_of) {
#ifdef FIXED
        value = find(s->alias_of)->value;
#else
        value = setting_get(s->alias_of); /* RACE */
#endif
    }
    pthread_rwlock_unlock(&lock);
    return value;
}

static void *reload(void *arg)
{
    pthread_rwlock_wrlock(&lock); /* RACE */
    settings[0].value = 45;
    settings[1].value = 5;
    pthread_rwlock_unlock(&lock);
    return arg;
}

int main(void)
{
    pthread_t t;
    pthread_create(&t, NULL, reload, NULL);
    int retries = setting_get("io.retries");
    int timeout = setting_get("timeout");
    pthread_join(t, NULL);
    assert(timeout == 30 || timeout == 45);
    printf("timeout %d, retries %d\n", timeout, retries);
    return 0;
}
