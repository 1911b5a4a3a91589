/* Fills MIB mebibytes, starts THREADS threads that wait, counts, and aborts. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile long total;
static char *volatile memory;

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

__attribute__((noinline)) static void add(long amount)
{
    total += amount;
}

__attribute__((noinline)) static void count(void)
{
    /* clang-format off */
    for (long i = 0; i < 10000; i++) total++;
    /* clang-format on */
    for (long i = 0; i < 5000; i++)
        add(i);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    size_t size = strtoul(argv[2], NULL, 10) << 20;
    memory = malloc(size + 1);
    memset(memory, 1, size);
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--)
        pthread_create(&(pthread_t){ 0 }, NULL, wait_for_ever, NULL);
    count();
    abort();
}
