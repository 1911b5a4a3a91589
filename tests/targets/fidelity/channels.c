/* Correct programs whose processes share data, locks and descriptors. A scenario whose name begins
 * with `then_` is the part of another that follows an exec. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#include "../family.h"

#define LARGE 300000 /* more than a pipe or a socket holds */
#define KEPT_FD 20

static int ends[2];
static char data[LARGE];
static size_t data_len = LARGE;

static void write_large(void)
{
    close(ends[0]);
    data[data_len - 1] = 'z';
    CHECK(write(ends[1], data, data_len) == (ssize_t)data_len);
}

static void read_large(void)
{
    size_t total = 0;
    for (ssize_t got; total < data_len; total += (size_t)got)
        CHECK((got = read(ends[0], data + total, data_len - total)) > 0);
    CHECK(data[data_len - 1] == 'z' && get_byte(ends[0]) == EOF);
}

SCENARIO(large_write_to_a_pipe)
{
    CHECK(pipe(ends) == 0);
    pid_t writer = spawn(write_large);
    close(ends[1]);
    read_large();
    CHECK(reap(writer) == 0);
}

SCENARIO(reader_leaves_during_a_write)
{
    CHECK(pipe(ends) == 0);
    pid_t writer = spawn(write_large);
    get_byte(ends[0]);
    close(ends[0]);
    CHECK(reap(writer) == SIGPIPE);
    signal(SIGPIPE, SIG_IGN);
    CHECK_ERROR(write(ends[1], data, 1), EPIPE);
}

static void write_fifo(void)
{
    ends[0] = -1;
    CHECK((ends[1] = open(scratch_path("fifo"), O_WRONLY)) >= 0);
    write_large();
}

SCENARIO(named_pipe)
{
    CHECK(mkfifo(scratch_path("fifo"), 0600) == 0);
    pid_t writer = spawn(write_fifo);
    CHECK((ends[0] = open(scratch_path("fifo"), O_RDONLY)) >= 0);
    read_large();
    CHECK(reap(writer) == 0 && unlink(scratch_path("fifo")) == 0);
}

static struct board {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    sem_t finished;
    volatile int count;
} * board;

static void make_board(int fd)
{
    pthread_mutexattr_t mutex;
    pthread_condattr_t condition;
    board = map_shared(sizeof *board, fd);
    pthread_mutexattr_init(&mutex);
    pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&mutex, PTHREAD_MUTEX_ROBUST);
    pthread_condattr_init(&condition);
    pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
    CHECK(pthread_mutex_init(&board->mutex, &mutex) == 0);
    CHECK(pthread_cond_init(&board->changed, &condition) == 0);
    CHECK(sem_init(&board->finished, 1, 0) == 0);
}

/* Loses a count unless the caller holds a lock. */
static void count_slowly(void)
{
    int seen = board->count;
    sched_yield();
    board->count = seen + 1;
}

static void count_and_tell(void)
{
    CHECK(pthread_mutex_lock(&board->mutex) == 0);
    count_slowly();
    pthread_cond_signal(&board->changed);
    pthread_mutex_unlock(&board->mutex);
    sem_post(&board->finished);
}

static void await_two_counts(void (*counter)(void))
{
    pid_t children[] = { spawn(counter), spawn(counter) };
    CHECK(pthread_mutex_lock(&board->mutex) == 0);
    while (board->count < 2)
        CHECK(pthread_cond_wait(&board->changed, &board->mutex) == 0);
    pthread_mutex_unlock(&board->mutex);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        CHECK(sem_wait(&board->finished) == 0 && reap(children[i]) == 0);
}

SCENARIO(locks_in_anonymous_memory)
{
    make_board(-1);
    await_two_counts(count_and_tell);
}

static int open_file(void)
{
    int fd = open(scratch_path("file"), O_RDWR | O_CREAT, 0600);
    CHECK(fd >= 0);
    return fd;
}

SCENARIO(then_count_in_the_file)
{
    map_shared(1 << 20, -1); /* so that the board is at another address */
    board = map_shared(sizeof *board, open_file());
    count_and_tell();
}

static void count_after_exec(void)
{
    become("then_count_in_the_file");
}

SCENARIO(locks_in_a_mapped_file)
{
    int fd = open_file();
    CHECK(ftruncate(fd, sizeof *board) == 0);
    make_board(fd);
    await_two_counts(count_after_exec);
    unlink(scratch_path("file"));
}

static void die_holding_the_mutex(void)
{
    CHECK(pthread_mutex_lock(&board->mutex) == 0);
    sem_post(&board->finished);
    raise(SIGKILL);
}

SCENARIO(robust_mutex_of_a_killed_process)
{
    make_board(-1);
    pid_t child = spawn(die_holding_the_mutex);
    CHECK(sem_wait(&board->finished) == 0);
    CHECK(pthread_mutex_lock(&board->mutex) == EOWNERDEAD && reap(child) == SIGKILL);
}

static void count_in_three_children(void (*counter)(void))
{
    make_board(-1);
    run_children(3, counter);
    CHECK(board->count == 3);
}

static void count_under_flock(void)
{
    int fd = open_file();
    CHECK(flock(fd, LOCK_EX) == 0);
    count_slowly();
    CHECK(flock(fd, LOCK_UN) == 0);
}

SCENARIO(whole_file_locks)
{
    count_in_three_children(count_under_flock);
}

/* Exiting releases the lock. */
static void count_under_record_lock(void)
{
    CHECK(fcntl(open_file(), F_SETLKW, &(struct flock){ .l_type = F_WRLCK, .l_len = 1 }) == 0);
    count_slowly();
}

SCENARIO(record_locks)
{
    count_in_three_children(count_under_record_lock);
}

static void ask_who_has_the_lock(void)
{
    struct flock lock = { .l_type = F_WRLCK };
    CHECK(fcntl(open_file(), F_GETLK, &lock) == 0);
    CHECK(lock.l_type == F_WRLCK && lock.l_pid == getppid());
}

SCENARIO(record_lock_names_its_owner)
{
    CHECK(fcntl(open_file(), F_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0);
    run_children(1, ask_who_has_the_lock);
}

static int pass_descriptor(int socket, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = { 0 };
    struct msghdr message = { .msg_iov = &(struct iovec){ data, 1 },
                              .msg_iovlen = 1,
                              .msg_control = control,
                              .msg_controllen = sizeof control };
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){ CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS };
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    CHECK((fd < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0)) == 1);
    memcpy(&fd, CMSG_DATA(header), sizeof fd);
    return fd;
}

static void send_a_pipe(void)
{
    int socket = ends[1];
    CHECK(pipe(ends) == 0);
    pass_descriptor(socket, ends[0]);
    write_large();
}

SCENARIO(passing_a_descriptor)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t child = spawn(send_a_pipe);
    ends[0] = pass_descriptor(ends[0], -1);
    read_large();
    CHECK(reap(child) == 0);
}

static void await_readable(int fd)
{
    CHECK(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1) == 1);
}

static struct signalfd_siginfo take_signal(int fd)
{
    struct signalfd_siginfo info;
    await_readable(fd);
    CHECK(read(fd, &info, sizeof info) == sizeof info);
    return info;
}

static void answer_a_signal(void)
{
    CHECK(take_signal(KEPT_FD).ssi_pid == (uint32_t)getppid());
    CHECK(kill(getppid(), SIGUSR1) == 0);
}

SCENARIO(signal_descriptor_in_parent_and_child)
{
    sigset_t set = block_signal(SIGUSR1);
    CHECK(dup2(signalfd(-1, &set, SFD_NONBLOCK), KEPT_FD) == KEPT_FD);
    pid_t child = spawn(answer_a_signal);
    CHECK(kill(child, SIGUSR1) == 0);
    CHECK(take_signal(KEPT_FD).ssi_pid == (uint32_t)child && reap(child) == 0);
}

SCENARIO(then_take_a_signal)
{
    CHECK(take_signal(KEPT_FD).ssi_signo == SIGUSR1);
}

SCENARIO(signal_descriptor_across_exec)
{
    sigset_t set = block_signal(SIGUSR1);
    CHECK(dup2(signalfd(-1, &set, SFD_CLOEXEC), KEPT_FD) == KEPT_FD);
    run_children(1, sync);
    CHECK(kill(getpid(), SIGUSR1) == 0);
    become("then_take_a_signal");
}

static void sleep_and_exit(void)
{
    sleep_ns(3 * MS);
    _exit(7);
}

SCENARIO(signal_descriptor_for_sigchld)
{
    sigset_t set = block_signal(SIGCHLD);
    int fd = signalfd(-1, &set, 0);
    pid_t child = spawn(sleep_and_exit);
    struct signalfd_siginfo info = take_signal(fd);
    CHECK(info.ssi_pid == (uint32_t)child && info.ssi_status == 7);
    reap(child);
}

static void count_three_ticks(void)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    CHECK(timerfd_settime(fd, 0, &(struct itimerspec){ { 0, MS }, { 0, MS } }, NULL) == 0);
    for (uint64_t total = 0, ticks; total < 3; total += ticks)
        CHECK(read(fd, &ticks, sizeof ticks) == sizeof ticks);
    close(fd);
}

SCENARIO(timer_descriptors_in_two_processes)
{
    pid_t child = spawn(count_three_ticks);
    count_three_ticks();
    CHECK(reap(child) == 0);
}

SCENARIO(then_use_the_timer)
{
    uint64_t ticks;
    CHECK(read(KEPT_FD, &ticks, sizeof ticks) == sizeof ticks);
    CHECK(timerfd_settime(KEPT_FD, 0, &(struct itimerspec){ .it_value = { 0, MS } }, NULL) == 0);
    await_readable(KEPT_FD);
}

SCENARIO(inherited_timer_descriptor)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    CHECK(timerfd_settime(fd, 0, &(struct itimerspec){ .it_value = { 0, 3 * MS } }, NULL) == 0);
    pid_t child = fork();
    if (child == 0 && dup2(fd, KEPT_FD) == KEPT_FD)
        become("then_use_the_timer");
    close(fd);
    CHECK(reap(child) == 0);
}

static struct sockaddr_storage address;
static socklen_t address_len = sizeof address;

static int bind_to(int type, const void *wanted, socklen_t len)
{
    int fd = socket(((const struct sockaddr *)wanted)->sa_family, type, 0);
    CHECK(bind(fd, wanted, len) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&address, &address_len) == 0);
    return fd;
}

static void connect_and_write(void)
{
    ends[0] = -1;
    ends[1] = socket(address.ss_family, SOCK_STREAM, 0);
    CHECK(connect(ends[1], (struct sockaddr *)&address, address_len) == 0);
    write_large();
}

static pid_t serve_stream(int listener)
{
    CHECK(listen(listener, 1) == 0);
    pid_t child = spawn(connect_and_write);
    CHECK((ends[0] = accept(listener, NULL, NULL)) >= 0);
    read_large();
    return child;
}

static void ask_by_datagram(void)
{
    struct sockaddr_storage from;
    socklen_t len = sizeof from;
    int fd = socket(address.ss_family, SOCK_DGRAM, 0);
    CHECK(sendto(fd, "?", 1, 0, (struct sockaddr *)&address, address_len) == 1);
    CHECK(recvfrom(fd, data, 2, 0, (struct sockaddr *)&from, &len) == 1 && data[0] == '!');
    CHECK(len == address_len && memcmp(&from, &address, len) == 0);
}

static void serve_both_ways(const void *loopback, socklen_t loopback_len)
{
    struct sockaddr_storage from;
    data_len = 3000; /* the kernel sizes TCP windows by real time, so more would not repeat */
    CHECK(reap(serve_stream(bind_to(SOCK_STREAM, loopback, loopback_len))) == 0);
    int fd = bind_to(SOCK_DGRAM, loopback, loopback_len);
    pid_t child = spawn(ask_by_datagram);
    socklen_t len = sizeof from;
    CHECK(recvfrom(fd, data, 2, 0, (struct sockaddr *)&from, &len) == 1);
    CHECK(sendto(fd, "!", 1, 0, (struct sockaddr *)&from, len) == 1 && reap(child) == 0);
}

SCENARIO(tcp_and_udp)
{
    struct sockaddr_in loopback = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    serve_both_ways(&loopback, sizeof loopback);
}

SCENARIO(tcp_and_udp_over_ipv6)
{
    struct sockaddr_in6 loopback = { .sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    serve_both_ways(&loopback, sizeof loopback);
}

SCENARIO(unix_socket_and_its_peer)
{
    struct sockaddr_un name = { .sun_family = AF_UNIX };
    struct ucred peer;
    socklen_t len = sizeof peer;
    CHECK(memccpy(name.sun_path, scratch_path("socket"), '\0', sizeof name.sun_path));
    pid_t child = serve_stream(bind_to(SOCK_STREAM, &name, sizeof name));
    CHECK(getsockopt(ends[0], SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.pid == child);
    CHECK(reap(child) == 0 && unlink(name.sun_path) == 0);
}

SCENARIO(system_v_memory)
{
    int id = shmget(IPC_PRIVATE, sizeof *board, 0600);
    CHECK(id >= 0 && (board = shmat(id, NULL, 0)) != MAP_FAILED);
    CHECK(shmctl(id, IPC_RMID, NULL) == 0);
    run_children(1, count_slowly);
    CHECK(board->count == 1);
}

SCENARIO(system_v_semaphore)
{
    int id = semget(IPC_PRIVATE, 1, 0600);
    CHECK(id >= 0 && semctl(id, 0, IPC_RMID) == 0);
}
