/* Servers that echo one byte a connection, and their clients. The endpoint is $HOST and $PORT. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "family.h"

static struct sockaddr_in endpoint(void)
{
    const char *host = getenv("HOST"), *port = getenv("PORT");
    return (struct sockaddr_in){ .sin_family = AF_INET,
                                 .sin_port = htons(port ? (int)strtol(port, NULL, 10) : 7000),
                                 .sin_addr = { inet_addr(host ? host : "127.0.0.1") } };
}

static void check_port(int fd, bool of_peer)
{
    struct sockaddr_in address = { 0 };
    socklen_t len = sizeof address;
    CHECK((of_peer ? getpeername : getsockname)(fd, (struct sockaddr *)&address, &len) == 0);
    CHECK(address.sin_port == endpoint().sin_port);
}

static int bind_endpoint(int type)
{
    struct sockaddr_in address = endpoint();
    int fd = socket(AF_INET, type, 0);
    CHECK(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(type != SOCK_STREAM || listen(fd, 8) == 0);
    check_port(fd, false);
    return fd;
}

/* -1 if that fails. */
static int dial(int type)
{
    struct sockaddr_in address = endpoint();
    int fd = socket(AF_INET, type, 0);
    return connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? fd : -1;
}

static int listener;

/* Until the listener is shut down. */
static void accept_all(void *(*handle)(void *), bool in_threads)
{
    for (intptr_t fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        if (in_threads)
            pthread_detach(start(handle, (void *)fd));
        else
            handle((void *)fd);
    }
}

static void *echo(void *connection)
{
    int fd = (int)(intptr_t)connection;
    check_port(fd, false);
    put_byte(fd, (char)get_byte(fd));
    close(fd);
    return NULL;
}

SCENARIO(serves)
{
    listener = bind_endpoint(SOCK_STREAM);
    accept_all(echo, true);
}

static volatile char request;

static void *echo_through_a_global(void *connection)
{
    int fd = (int)(intptr_t)connection;
    request = (char)get_byte(fd);
    put_byte(fd, request);
    close(fd);
    return NULL;
}

SCENARIO(mixes_up_replies)
{
    listener = bind_endpoint(SOCK_STREAM);
    accept_all(echo_through_a_global, true);
}

SCENARIO(daemonises_and_serves)
{
    CHECK(daemon(0, 0) == 0);
    serves();
}

SCENARIO(daemonises_and_mixes_up_replies)
{
    listener = bind_endpoint(SOCK_STREAM);
    CHECK(daemon(0, 0) == 0);
    accept_all(echo_through_a_global, true);
}

static void work(void)
{
    accept_all(echo, false);
}

SCENARIO(preforks)
{
    listener = bind_endpoint(SOCK_STREAM);
    pid_t workers[] = { spawn(work), spawn(work) };
    sigset_t set = block_signal(SIGTERM);
    CHECK(sigwaitinfo(&set, NULL) == SIGTERM);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        CHECK(kill(workers[i], SIGTERM) == 0 && reap(workers[i]) == SIGTERM);
}

SCENARIO(polls_without_waiting)
{
    listener = bind_endpoint(SOCK_STREAM);
    for (;;)
        if (poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, 0) == 1)
            echo((void *)(intptr_t)accept(listener, NULL, NULL));
}

SCENARIO(serves_datagrams)
{
    for (int fd = bind_endpoint(SOCK_DGRAM);;) {
        struct sockaddr_in from;
        socklen_t len = sizeof from;
        char byte;
        CHECK(recvfrom(fd, &byte, 1, 0, (struct sockaddr *)&from, &len) == 1);
        CHECK(sendto(fd, &byte, 1, 0, (struct sockaddr *)&from, len) == 1);
    }
}

static int closed_count;
static int *volatile statistics = &closed_count;

static void *accept_then_count(void *unused)
{
    work();
    if (statistics)
        ++*statistics;
    return unused;
}

SCENARIO(races_in_shutdown)
{
    sigset_t set = block_signal(SIGTERM);
    listener = bind_endpoint(SOCK_STREAM);
    pthread_t acceptor = start(accept_then_count, NULL);
    CHECK(sigwaitinfo(&set, NULL) == SIGTERM);
    shutdown(listener, SHUT_RDWR);
    statistics = NULL;
    join(acceptor);
}

SCENARIO(exits_without_listening)
{
    run_children(1, sync);
}

SCENARIO(waits_without_listening)
{
    pause();
}

SCENARIO(sleeps_without_listening)
{
    for (;;)
        sleep_ns(SECOND);
}

SCENARIO(asks_twice)
{
    int first = dial(SOCK_STREAM), second = dial(SOCK_STREAM);
    check_port(first, true);
    put_byte(first, 'a');
    put_byte(second, 'b');
    exit(get_byte(first) == 'a' && get_byte(second) == 'b' ? 0 : 9);
}

SCENARIO(asks_by_datagram)
{
    int fd = dial(SOCK_DGRAM);
    put_byte(fd, 'a');
    CHECK(get_byte(fd) == 'a');
}

/* Keeps a connection open, and writes to the FIFO `running`. */
SCENARIO(announces_and_computes)
{
    CHECK(dial(SOCK_STREAM) >= 0);
    put_byte(open("running", O_WRONLY), 'r');
    for (volatile uint64_t count = 1; count; count++)
        ;
}

static void reach_by_stream_and_datagram(void)
{
    struct sockaddr_in address = endpoint();
    CHECK(dial(SOCK_STREAM) >= 0 || errno == ENETUNREACH);
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(sendto(fd, "x", 1, 0, (struct sockaddr *)&address, sizeof address) == 1 ||
          errno == ENETUNREACH);
}

SCENARIO(tries_to_reach_the_host)
{
    run_children(1, reach_by_stream_and_datagram);
}
