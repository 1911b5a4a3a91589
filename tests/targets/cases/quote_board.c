/* Price board published through a seqlock and copied with memcpy.
 * The reader only checks that the sequence did not change, not that it was even. A read made
 * while the publisher is part-way through its memcpy is accepted with prices of two ticks. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { MAX_SYMBOLS = 128 };

static atomic_uint sequence;
static long board[MAX_SYMBOLS];
static size_t symbols;

static void publish(const long *prices)
{
    atomic_fetch_add(&sequence, 1);
#ifdef FIXED
    for (size_t i = 0; i < symbols; i++) {
        __atomic_store_n(&board[i], prices[i], __ATOMIC_RELEASE);
    }
#else
    memcpy(board, prices, symbols * sizeof *board);  /* RACE */
#endif
    atomic_fetch_add(&sequence, 1);
}

static void snapshot(long *out)
{
    for (;;) {
        unsigned before = atomic_load(&sequence); /* RACE */
#ifdef FIXED
        if (before & 1)
            continue;
        for (size_t i = 0; i < symbols; i++)
            out[i] = __atomic_load_n(&board[i], __ATOMIC_ACQUIRE);
#else
        memcpy(out, board, symbols * sizeof *board); /* RACE */
        atomic_thread_fence(memory_order_acquire);
#endif
        if (atomic_load(&sequence) == before)
            return;
    }
}

static void *feed(void *arg)
{
    long prices[MAX_SYMBOLS];
    for (size_t i = 0; i < symbols; i++)
        prices[i] = 101 + (long)i;
    publish(prices);
    return arg;
}

int main(int argc, char **argv)
{
    long view[MAX_SYMBOLS] = { 0 };
    pthread_t t;
    symbols = argc > 1 && strcmp(argv[1], "--all") == 0 ? MAX_SYMBOLS : 96;
    for (size_t i = 0; i < symbols; i++)
        board[i] = 100 + (long)i;

    pthread_create(&t, NULL, feed, NULL);
    snapshot(view);
    pthread_join(t, NULL);
    for (size_t i = 1; i < symbols; i++)
        assert(view[i] - view[0] == (long)i);
    printf("first price %ld\n", view[0]);
    return 0;
}
