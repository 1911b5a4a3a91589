/* A reader checks that a table is open and then uses it; the closer may get in between. What goes
 * wrong depends on the build: a use after free, a shift by -1, or a failed assertion. */
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile int is_open = 1, shift = 3, result;
static int *table;

static void *read_table(void *unused)
{
    pthread_mutex_lock(&lock);
    int was_open = is_open;
#ifndef FIXED
    pthread_mutex_unlock(&lock);
#endif
    if (was_open) {
#if defined(USES_HEAP)
        result = table[1]; /* RACE */
#elif defined(SHIFTS)
        result = 1 << shift; /* RACE */
#else
        assert(shift >= 0); /* RACE */
#endif
    }
#ifdef FIXED
    pthread_mutex_unlock(&lock);
#endif
    return unused;
}

static void *close_table(void *unused)
{
    pthread_mutex_lock(&lock);
    is_open = 0;
    shift = -1;
    free(table);
    pthread_mutex_unlock(&lock);
    return unused;
}

int main(void)
{
    pthread_t reader, closer;
    table = calloc(4, sizeof *table);
    pthread_create(&reader, NULL, read_table, NULL);
    pthread_create(&closer, NULL, close_table, NULL);
    pthread_join(reader, NULL);
    pthread_join(closer, NULL);
    return 0;
}
