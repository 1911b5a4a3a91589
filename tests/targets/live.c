/* Programs for the live engine that the other targets do not cover. */
#include <arpa/inet.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "scenario.h"

static volatile int counter;

static void *count(void *argument)
{
    int seen = counter;
    counter = seen + 1;
    return argument;
}

SCENARIO(lost_update)
{
    run_threads(2, count);
    printf("count %d\n", counter);
}

SCENARIO(lost_update_after_unknown_call)
{
    CHECK(syscall(SYS_tuxcall) == -1); /* a number that Linux reserved and never used */
    run_threads(2, count);
    CHECK(counter == 2);
}

SCENARIO(lost_update_in_a_child)
{
    if (fork() == 0) {
        run_threads(2, count);
        CHECK(counter == 2);
        _exit(0);
    }
    wait(NULL);
}

static void *do_nothing(void *argument)
{
    return argument;
}

SCENARIO(death_test)
{
    if (fork() == 0)
        abort();
    wait(NULL);
    run_threads(2, do_nothing);
}

SCENARIO(always_exits_5)
{
    run_threads(2, do_nothing);
    exit(5);
}

static void *nap(void *argument)
{
    sleep_ns(50 * MS);
    return argument;
}

/* For a while every thread is asleep, and yet it is no deadlock. */
SCENARIO(all_asleep)
{
    run_threads(2, nap);
}

SCENARIO(signals_a_stranger)
{
    const char *stranger = getenv("STRANGER");
    CHECK(stranger);
    CHECK_ERROR(kill((pid_t)strtol(stranger, NULL, 10), SIGTERM), EPERM);
    pid_t child = fork();
    if (child == 0)
        for (;;)
            pause();
    CHECK(kill(child, SIGTERM) == 0);
    wait(NULL);
}

static int listen_at(uint32_t host, struct sockaddr_in *address)
{
    socklen_t len = sizeof *address;
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    address->sin_family = AF_INET;
    address->sin_addr.s_addr = htonl(host);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0);
    CHECK(bind(fd, (struct sockaddr *)address, len) == 0 && listen(fd, 16) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)address, &len) == 0);
    return fd;
}

/* Connects to itself by the address in $PEER, and says how that went. */
SCENARIO(connects_to_peer)
{
    struct sockaddr_in address = { 0 };
    const char *peer = getenv("PEER");
    listen_at(INADDR_ANY, &address);
    CHECK(peer && inet_pton(AF_INET, peer, &address.sin_addr) == 1);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    puts(connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? "connected" : "refused");
    run_threads(2, do_nothing);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int value;
static int *volatile entry;

static void use_entry(void)
{
    pthread_mutex_lock(&lock);
    bool exists = entry;
    pthread_mutex_unlock(&lock);
    pthread_mutex_lock(&lock);
    if (exists)
        ++*entry;
    pthread_mutex_unlock(&lock);
}

static void replace_entry(int *with)
{
    pthread_mutex_lock(&lock);
    entry = with;
    pthread_mutex_unlock(&lock);
}

/* A request is one byte: set, delete, use, or quit. */
static void *answer(void *argument)
{
    int fd = (int)(intptr_t)argument;
    for (char request; read(fd, &request, 1) == 1; send(fd, &request, 1, MSG_NOSIGNAL)) {
        if (request == 'q')
            exit(0);
        if (request == 'u')
            use_entry();
        else
            replace_entry(request == 's' ? &value : NULL);
    }
    close(fd);
    return NULL;
}

SCENARIO(server)
{
    const char *port = getenv("PORT");
    CHECK(port);
    struct sockaddr_in address = { .sin_port = htons((uint16_t)strtol(port, NULL, 10)) };
    int listener = listen_at(INADDR_LOOPBACK, &address);
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;)
        pthread_detach(start(answer, (void *)(intptr_t)fd));
}
