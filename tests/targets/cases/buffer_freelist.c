/* Lock-free stack of I/O buffers whose head is a bare index (ABA).
 * The sender reads head A and next B; the receiver takes A and B and returns A; the sender's
 * swap then succeeds and makes B the head, and it takes B while the receiver still holds it. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

enum { BUFFERS = 6, NIL = 0xffff };

static struct buffer {
    atomic_uint next;
    atomic_int busy;
    char data[64];
} pool[BUFFERS];

static _Atomic uint64_t head = NIL;

static uint64_t make_head(uint64_t old, unsigned index)
{
#ifdef FIXED
    return ((old >> 16) + 1) << 16 | index;
#else
    (void)old;
    return index;
#endif
}

static struct buffer *buffer_get(void)
{
    uint64_t old = atomic_load(&head); /* RACE */
    unsigned next;
    do {
        assert((old & 0xffff) != NIL);
        next = atomic_load(&pool[old & 0xffff].next);                             /* RACE */
    } while (!atomic_compare_exchange_strong(&head, &old, make_head(old, next))); /* RACE */
    struct buffer *b = &pool[old & 0xffff];
    int was_busy = atomic_exchange(&b->busy, 1);
    assert(!was_busy);
    return b;
}

static void buffer_put(struct buffer *b)
{
    atomic_store(&b->busy, 0);
    uint64_t old = atomic_load(&head);
    do
        atomic_store(&b->next, old & 0xffff);
    while (!atomic_compare_exchange_strong(&head, &old, make_head(old, b - pool))); /* RACE */
}

static void *sender(void *arg)
{
    struct buffer *header = buffer_get(), *body = buffer_get();
    snprintf(header->data, sizeof header->data, "length %d", snprintf(body->data, 64, "ping"));
    buffer_put(body);
    buffer_put(header);
    return arg;
}

static void *receiver(void *arg)
{
    struct buffer *raw = buffer_get(), *decoded = buffer_get();
    raw->data[0] = 'p';
    decoded->data[0] = raw->data[0] ^ 0x20;
    buffer_put(raw);
    decoded->data[1] = '\0';
    buffer_put(decoded);
    return arg;
}

int main(void)
{
    pthread_t a, b;
    for (int i = BUFFERS - 1; i >= 0; i--)
        buffer_put(&pool[i]);
    pthread_create(&a, NULL, sender, NULL);
    pthread_create(&b, NULL, receiver, NULL);
    pthread_join(a, NULL);
    pthread_join(b, NULL);
    puts("ok");
    return 0;
}
