/* One reference-counted packet is handed to two output ports.
 * Release decrements the count and then reads it again. If both ports decrement before
 * either reads, both see zero and the packet is freed twice. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct packet {
    unsigned char data[1500];
    size_t len;
    atomic_int refs;
};

struct port {
    struct packet *queued;
    size_t snap_len;
    unsigned checksum;
};

static void packet_release(struct packet *p)
{
#ifdef FIXED
    int left = atomic_fetch_sub(&p->refs, 1) - 1;
#else
    atomic_fetch_sub(&p->refs, 1);    /* RACE */
    int left = atomic_load(&p->refs); /* RACE */
#endif
    if (left == 0)
        free(p); /* RACE */
}

static void *transmit(void *arg)
{
    struct port *port = arg;
    struct packet *p = port->queued;
    size_t n = p->len < port->snap_len ? p->len : port->snap_len;
    for (size_t i = 0; i < n; i++)
        port->checksum = port->checksum * 31 + p->data[i];
    packet_release(p);
    return NULL;
}

int main(void)
{
    struct packet *p = malloc(sizeof *p);
    if (!p)
        return 2;
    p->len = 1400;
    for (size_t i = 0; i < p->len; i++)
        p->data[i] = (unsigned char)(i * 7);
    atomic_init(&p->refs, 2);

    struct port mirror = { p, 96, 0 }, uplink = { p, 1500, 0 };
    pthread_t a, b;
    pthread_create(&a, NULL, transmit, &mirror);
    pthread_create(&b, NULL, transmit, &uplink);
    pthread_join(a, NULL);
    pthread_join(b, NULL);
    printf("%08x %08x\n", mirror.checksum, uplink.checksum);
    return 0;
}
