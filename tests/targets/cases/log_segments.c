/* Two log writers append 1000 records each and share well-synchronised statistics.
 * Near its 500th record each fills its segment and takes a new number with a separate load and
 * store. If the two roll-overs overlap, both writers end up in the same segment. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { RECORDS = 1000, SEGMENT_BYTES = 32768 };

struct writer {
    unsigned seed, segment, used;
};

static pthread_mutex_t stats_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long size_histogram[8], bytes_total;
static atomic_ulong next_lsn;
static atomic_uint next_segment = 2;

static unsigned new_segment(void)
{
#ifdef FIXED
    return atomic_fetch_add(&next_segment, 1);
#else
    unsigned n = atomic_load(&next_segment); /* RACE */
    atomic_store(&next_segment, n + 1);      /* RACE */
    return n;
#endif
}

static void append(struct writer *w, unsigned len)
{
    if (w->used + len > SEGMENT_BYTES) {
        w->segment = new_segment();
        w->used = 0;
    }
    w->used += len;
    atomic_fetch_add(&next_lsn, 1);

    pthread_mutex_lock(&stats_lock);
    size_histogram[len / 16]++;
    bytes_total += len;
    pthread_mutex_unlock(&stats_lock);
}

static void *write_records(void *arg)
{
    struct writer *w = arg;
    for (int i = 0; i < RECORDS; i++) {
        w->seed = w->seed * 1103515245u + 12345u;
        append(w, 48 + (w->seed >> 16) % 32);
    }
    return NULL;
}

int main(void)
{
    struct writer w[2] = { { .seed = 7, .segment = 0 }, { .seed = 1234, .segment = 1 } };
    pthread_t t[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&t[i], NULL, write_records, &w[i]);
    for (int i = 0; i < 2; i++)
        pthread_join(t[i], NULL);
    assert(atomic_load(&next_lsn) == 2 * RECORDS);
    assert(w[0].segment != w[1].segment);
    printf("%lu bytes, %lu short records\n", bytes_total, size_histogram[3]);
    return 0;
}
