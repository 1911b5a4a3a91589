/* Programs whose possible outputs are few enough to list. */
#include <stdatomic.h>

#include "../scenario.h"

static volatile int counter;

static void *add_twice(void *unused)
{
    for (int i = 0; i < 2; i++) {
        int seen = counter;
        counter = seen + 1;
    }
    return unused;
}

SCENARIO(lost_updates)
{
    run_threads(2, add_twice);
    printf("%d\n", counter);
}

static atomic_int position;
static char order[8];

static void *sign_twice(void *number)
{
    for (int i = 0; i < 2; i++)
        order[position++] = (char)('a' + (intptr_t)number);
    return NULL;
}

SCENARIO(interleavings)
{
    run_threads(2, sign_twice);
    puts(order);
}

static void *sign_under_lock(void *number)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    order[counter++] = (char)('a' + (intptr_t)number);
    pthread_mutex_unlock(&lock);
    return NULL;
}

SCENARIO(lock_orders)
{
    run_threads(3, sign_under_lock);
    puts(order);
}

static atomic_int flags[2];

static void *raise_and_look(void *number)
{
    intptr_t me = (intptr_t)number;
    flags[me] = 1;
    order[me] = (char)('0' + flags[1 - me]);
    return NULL;
}

SCENARIO(fenced_flags)
{
    run_threads(2, raise_and_look);
    puts(order);
}
