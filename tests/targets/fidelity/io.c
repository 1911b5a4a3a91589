/* Correct uses of descriptors, most of which block. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

#include "../scenario.h"

#define LARGE 300000 /* more than a pipe or a socket holds */

static int ends[2];
static char sent[LARGE], received[LARGE];

static void fill_sent(void)
{
    for (size_t i = 0; i < LARGE; i += 997)
        sent[i] = (char)i;
}

static void *write_whole(void *unused)
{
    struct iovec parts[] = { { sent + LARGE / 2, 7 }, { sent + LARGE / 2 + 7, LARGE / 2 - 7 } };
    CHECK(write(ends[1], sent, LARGE / 2) == LARGE / 2);
    CHECK(writev(ends[1], parts, COUNT_OF(parts)) == LARGE / 2);
    CHECK(close(ends[1]) == 0);
    return unused;
}

static void *read_to_end(void *unused)
{
    size_t total = 0;
    for (ssize_t got; total < LARGE; total += (size_t)got)
        CHECK((got = read(ends[0], received + total, LARGE - total)) > 0);
    CHECK(read(ends[0], received, 1) == 0 && memcmp(sent, received, LARGE) == 0);
    return unused;
}

SCENARIO(large_pipe_writes_are_whole)
{
    fill_sent();
    CHECK(pipe(ends) == 0);
    run_pair(write_whole, read_to_end);
}

static void *receive_all(void *unused)
{
    CHECK(recv(ends[0], received, LARGE, MSG_WAITALL) == LARGE);
    CHECK(recv(ends[0], received, 1, MSG_WAITALL) == 0 && memcmp(sent, received, LARGE) == 0);
    return unused;
}

SCENARIO(socket_pair_with_wait_all)
{
    fill_sent();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    run_pair(receive_all, write_whole);
}

static bool by_poll(int timeout_ms)
{
    struct pollfd watched = { .fd = ends[0], .events = POLLIN };
    int ready = poll(&watched, 1, timeout_ms);
    CHECK(ready == (watched.revents == POLLIN));
    return ready;
}

static bool by_select(int timeout_ms)
{
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(ends[0], &readable);
    struct timeval timeout = { 0, timeout_ms * 1000L };
    int ready = select(ends[0] + 1, &readable, NULL, NULL, timeout_ms < 0 ? NULL : &timeout);
    CHECK(ready == FD_ISSET(ends[0], &readable));
    return ready;
}

static bool by_epoll(int timeout_ms)
{
    int set = epoll_create1(0);
    struct epoll_event event = { .events = EPOLLIN | EPOLLET, .data.u64 = 7 }, got = { 0 };
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) == 0);
    int ready = epoll_wait(set, &got, 1, timeout_ms);
    CHECK(ready == (got.data.u64 == 7) && close(set) == 0);
    return ready;
}

static void *write_byte(void *unused)
{
    CHECK(write(ends[1], "x", 1) == 1);
    return unused;
}

static void await_byte(bool (*is_readable)(int timeout_ms))
{
    CHECK(pipe(ends) == 0);
    int64_t began = now_ns(CLOCK_MONOTONIC);
    CHECK(!is_readable(0) && !is_readable(2) && now_ns(CLOCK_MONOTONIC) - began >= 2 * MS);
    pthread_t writer = start(write_byte, NULL);
    CHECK(is_readable(-1) && read(ends[0], received, 2) == 1);
    join(writer);
}

SCENARIO(waiting_in_poll)
{
    await_byte(by_poll);
}

SCENARIO(waiting_in_select)
{
    await_byte(by_select);
}

SCENARIO(waiting_in_epoll)
{
    await_byte(by_epoll);
}

static void *take_or_give(void *number)
{
    eventfd_t value = 0;
    CHECK((intptr_t)number == 2 ? eventfd_write(ends[0], 2) == 0
                                : eventfd_read(ends[0], &value) == 0 && value == 1);
    return NULL;
}

SCENARIO(event_descriptor)
{
    ends[0] = eventfd(0, EFD_SEMAPHORE);
    run_threads(3, take_or_give);
}

static void *read_timer(void *unused)
{
    int64_t began = now_ns(CLOCK_MONOTONIC);
    struct itimerspec every = { timespec_of(MS), timespec_of(MS) };
    uint64_t total = 0, ticks;
    CHECK(timerfd_settime(ends[0], 0, &every, NULL) == 0);
    CHECK(by_epoll(-1));
    for (; total < 3; total += ticks)
        CHECK(read(ends[0], &ticks, sizeof ticks) == sizeof ticks && ticks > 0);
    CHECK(now_ns(CLOCK_MONOTONIC) - began >= (int64_t)total * MS);
    return unused;
}

SCENARIO(timer_descriptor)
{
    ends[0] = timerfd_create(CLOCK_MONOTONIC, 0);
    run_threads(1, read_timer);
}

static struct sockaddr_in address;

static void *echo_once(void *listener)
{
    char request[4];
    int peer = accept(*(int *)listener, NULL, NULL);
    CHECK(recv(peer, request, sizeof request, MSG_WAITALL) == sizeof request);
    CHECK(write(peer, request, sizeof request) == sizeof request && close(peer) == 0);
    return NULL;
}

SCENARIO(loopback_tcp)
{
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    pthread_t server = start(echo_once, &listener);
    CHECK(connect(client, (struct sockaddr *)&address, size) == 0);
    CHECK(write(client, "pi", 2) == 2 && write(client, "ng", 2) == 2);
    CHECK(recv(client, received, 5, MSG_WAITALL) == 4 && strcmp(received, "ping") == 0);
    join(server);
}

static const char *lock_path;
static volatile int inside;

static void *lock_file(void *by_range)
{
    int fd = open(lock_path, O_RDWR | O_CREAT, 0600);
    struct flock whole = { .l_type = F_WRLCK };
    CHECK((by_range ? fcntl(fd, F_OFD_SETLKW, &whole) : flock(fd, LOCK_EX)) == 0);
    CHECK(inside++ == 0);
    sched_yield();
    inside--;
    CHECK(close(fd) == 0);
    return NULL;
}

SCENARIO(file_locks)
{
    lock_path = scratch_path("lock");
    for (intptr_t by_range = 0; by_range < 2; by_range++) {
        pthread_t other = start(lock_file, (void *)by_range);
        lock_file((void *)by_range);
        join(other);
    }
}

static void *read_byte(void *unused)
{
    CHECK(read(ends[0], received, 1) == 1);
    return unused;
}

SCENARIO(nonblocking_flag_is_the_programs_own)
{
    CHECK(pipe(ends) == 0);
    pthread_t reader = start(read_byte, NULL);
    sched_yield();
    CHECK(!(fcntl(ends[0], F_GETFL) & O_NONBLOCK));
    write_byte(NULL);
    join(reader);
    int copy = dup(ends[0]);
    CHECK(fcntl(copy, F_SETFL, O_NONBLOCK) == 0 && (fcntl(ends[0], F_GETFL) & O_NONBLOCK));
    CHECK_ERROR(read(ends[0], received, 1), EAGAIN);
    CHECK(!(fcntl(ends[1], F_GETFL) & O_NONBLOCK) && fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0);
    ssize_t wrote = write(ends[1], sent, LARGE);
    CHECK(wrote > 0 && wrote < LARGE);
}

static void *read_rest_of_input(void *unused)
{
    CHECK(read(STDIN_FILENO, received, LARGE) == 7 && memcmp(received, "second\n", 7) == 0);
    return unused;
}

SCENARIO(input_is_read_again)
{
    CHECK(read(STDIN_FILENO, received, 6) == 6 && memcmp(received, "first\n", 6) == 0);
    run_threads(1, read_rest_of_input);
    CHECK(read(STDIN_FILENO, received, 1) == 0);
}

SCENARIO(scratch_files_start_afresh)
{
    struct stat status;
    CHECK(mkdir(scratch_path("folder"), 0700) == 0);
    ends[1] = open(scratch_path("folder/log"), O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
    run_threads(2, write_byte);
    CHECK(stat(scratch_path("folder/log"), &status) == 0 && status.st_size == 2);
}

static void *leave_descriptor_open(void *unused)
{
    int fd = open("/dev/null", O_RDONLY);
    CHECK(fd == ends[0] + 1 || fd == ends[0] + 2);
    return unused;
}

SCENARIO(descriptors_start_afresh)
{
    ends[0] = open("/dev/null", O_RDONLY);
    run_threads(2, leave_descriptor_open);
    CHECK(close(ends[0]) == 0);
}

enum { DATAGRAMS = 3 };

static void *send_a_batch(void *address)
{
    int sender = socket(AF_INET, SOCK_DGRAM, 0);
    struct iovec text = { "abc", 3 };
    struct mmsghdr batch[DATAGRAMS];
    for (int i = 0; i < DATAGRAMS; i++)
        batch[i].msg_hdr =
            (struct msghdr){ address, sizeof(struct sockaddr_in), &text, 1, NULL, 0, 0 };
    CHECK(sendmmsg(sender, batch, DATAGRAMS, 0) == DATAGRAMS && batch[DATAGRAMS - 1].msg_len == 3);
    char answer;
    CHECK(recv(sender, &answer, 1, 0) == 1);
    return NULL;
}

SCENARIO(batches_of_datagrams)
{
    int receiver = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } },
                       from;
    CHECK(bind(receiver, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(getsockname(receiver, (struct sockaddr *)&address, &(socklen_t){ sizeof address }) == 0);
    pthread_t thread = start(send_a_batch, &address);
    char bytes[8];
    struct iovec buffer = { bytes, sizeof bytes };
    struct mmsghdr batch[DATAGRAMS];
    for (int i = 0; i < DATAGRAMS; i++)
        batch[i].msg_hdr = (struct msghdr){ &from, sizeof from, &buffer, 1, NULL, 0, 0 };
    CHECK(recvmmsg(receiver, batch, DATAGRAMS, 0, NULL) == DATAGRAMS && batch[1].msg_len == 3);
    CHECK(sendto(receiver, "!", 1, 0, (struct sockaddr *)&from, sizeof from) == 1);
    pthread_join(thread, NULL);
}

static void *splice_to_the_end(void *ends)
{
    const int *fds = ends;
    while (splice(fds[0], NULL, fds[1], NULL, 4096, 0) > 0)
        continue;
    close(fds[1]);
    return NULL;
}

SCENARIO(splicing_between_a_pipe_and_a_socket)
{
    int channel[2], pair[2];
    char bytes[8];
    CHECK(pipe(channel) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    CHECK_ERROR(splice(channel[0], NULL, pair[0], NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    pthread_t thread = start(splice_to_the_end, (int[]){ channel[0], pair[0] });
    CHECK(write(channel[1], "abc", 3) == 3 && write(channel[1], "de", 2) == 2);
    close(channel[1]);
    CHECK(recv(pair[1], bytes, sizeof bytes, MSG_WAITALL) == 5 && memcmp(bytes, "abcde", 5) == 0);
    pthread_join(thread, NULL);
}
