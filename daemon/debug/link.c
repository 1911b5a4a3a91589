#include "daemon/debug/link.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "daemon/os.h"

#define LOOK_AT_STOP_MS 100

static bool listen_at(struct link *link, const char *path, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    if (strlen(path) >= sizeof address.sun_path || !*path)
        return fail(err, "the name of a socket must have 1 to %zu bytes",
                    sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    link->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* Linux gives the file the mode that the socket has before it is bound. */
    if (link->listener < 0 || fchmod(link->listener, S_IRUSR | S_IWUSR) < 0 ||
        bind(link->listener, (struct sockaddr *)&address, sizeof address) < 0)
        return errno == EADDRINUSE
                   ? fail(err, "%s exists already; remove it, or name another", path)
                   : fail_errno(err, "making the socket %s", path);
    return listen(link->listener, 1) == 0 || fail_errno(err, "listening at %s", path);
}

/* False if `stop` was set first. */
static bool await(const struct link *link, int fd, short events)
{
    while (!atomic_load(link->stop))
        if (poll(&(struct pollfd){ fd, events, 0 }, 1, LOOK_AT_STOP_MS) > 0)
            return true;
    return false;
}

static void accept_debugger(struct link *link)
{
    if (await(link, link->listener, POLLIN))
        link->fd = accept4(link->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    link->is_open = link->fd >= 0;
}

static bool wait_for_debugger(struct link *link, const struct debug_wishes *wishes,
                              struct error *err)
{
    const char *path = wishes->gdb_socket;
    if (!listen_at(link, path, err))
        return false;
    terminal_line(wishes->status, STYLE_PLAIN, "waiting for a debugger: target extended-remote %s",
                  path);
    terminal_flush(wishes->status);
    accept_debugger(link);
    unlink(path);
    return true;
}

/* gdb cannot be handed a connection, but it can connect to /proc/self/fd/N. */
static bool listen_without_name(struct link *link, struct error *err)
{
    AUTO_FREE char *folder = must_format("%s/racefuzz-gdb-XXXXXX", os_temporary_folder());
    if (!mkdtemp(folder))
        return fail_errno(err, "making %s", folder);
    AUTO_CLOSE int folder_fd = open(folder, O_PATH | O_CLOEXEC);
    AUTO_FREE char *path = must_format("/proc/self/fd/%d/socket", folder_fd);
    bool ok = listen_at(link, path, err) &&
              ((link->handle = open(path, O_PATH | O_CLOEXEC)) >= 0 || fail_errno(err, "%s", path));
    unlink(path);
    rmdir(folder);
    return ok;
}

static void list_arguments(struct link *link, const struct debug_wishes *wishes,
                           const char *program)
{
    static const char *const first[] = {
        "gdb", "-q", "-iex", "set sysroot", "-iex", "set breakpoint pending on", "-ex",
    };
    for (size_t i = 0; i < COUNT_OF(first); i++)
        VEC_PUSH(&link->arguments, must_strdup(first[i]));
    VEC_PUSH(&link->arguments,
             must_format("target extended-remote /proc/self/fd/%d", link->handle));
    /* As an argument of its own, the path is never read as a command. */
    VEC_PUSH(&link->arguments, must_format("--se=%s", program));
    for (size_t i = 0; i < wishes->gdb_argument_count; i++)
        VEC_PUSH(&link->arguments, must_strdup(wishes->gdb_arguments[i]));
    VEC_PUSH(&link->arguments, NULL);
}

static void *keep_gdb(void *context)
{
    struct link *link = context;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, link->handle, link->handle);
    if (link->spares_stdout)
        posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t pid;
    link->spawn_errno = posix_spawnp(&pid, "gdb", &actions, NULL, link->arguments.items, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (!link->spawn_errno) {
        link->gdb = pid;
        TEMP_FAILURE_RETRY(waitpid(pid, &link->gdb_status, 0));
        link->gdb = 0;
    }
    shutdown(link->listener, SHUT_RDWR);
    return NULL;
}

static void leave_to_gdb(int number)
{
    (void)number;
}

static void wait_for_gdb(struct link *link)
{
    if (!link->keeper)
        return;
    for (struct timespec until; !atomic_load(link->stop) || !link->gdb;) {
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec++;
        if (pthread_timedjoin_np(link->keeper, NULL, &until) == 0) {
            link->keeper = 0;
            break;
        }
    }
    pid_t gdb = link->gdb;
    if (gdb)
        kill(gdb, SIGTERM);
    if (link->keeper)
        pthread_join(link->keeper, NULL);
    link->keeper = 0;
    sigaction(SIGINT, &link->on_interrupt, NULL);
}

static bool start_gdb(struct link *link, const struct debug_wishes *wishes, const char *program,
                      struct error *err)
{
    if (!listen_without_name(link, err))
        return false;
    list_arguments(link, wishes, program);
    link->spares_stdout = wishes->is_stdout_taken;
    terminal_flush(wishes->status);
    if ((errno = pthread_create(&link->keeper, NULL, keep_gdb, link)))
        return fail_errno(err, "starting gdb");
    /* The terminal sends Ctrl-C to both of us. */
    sigaction(SIGINT, &(struct sigaction){ .sa_handler = leave_to_gdb, .sa_flags = SA_RESTART },
              &link->on_interrupt);
    accept_debugger(link);
    if (link->is_open || atomic_load(link->stop))
        return true;
    wait_for_gdb(link);
    if ((errno = link->spawn_errno))
        return errno == ENOENT ? fail(err, "--gdb needs gdb, which is not on PATH; install it, or "
                                           "connect another debugger with --gdb-socket")
                               : fail_errno(err, "starting gdb");
    return fail(err, "gdb ended before it connected, with status %d",
                WIFEXITED(link->gdb_status) ? WEXITSTATUS(link->gdb_status)
                                            : 128 + WTERMSIG(link->gdb_status));
}

struct link *link_new(const struct debug_wishes *wishes, const char *program,
                      const atomic_bool *stop, struct error *err)
{
    AUTO(link_cleanup) struct link *link = must_alloc(1, sizeof *link);
    link->stop = stop;
    link->acknowledges = true;
    link->fd = link->listener = link->handle = -1;
    bool ok = wishes->gdb_socket ? wait_for_debugger(link, wishes, err)
                                 : start_gdb(link, wishes, program, err);
    return ok ? TAKE_PTR(link) : NULL;
}

void link_cleanup(struct link **pointer)
{
    struct link *link = TAKE_PTR(*pointer);
    if (!link)
        return;
    cleanup_close(&link->fd);
    wait_for_gdb(link);
    cleanup_close(&link->listener);
    cleanup_close(&link->handle);
    VEC_EACH(argument, &link->arguments)
        free(*argument);
    VEC_FREE(&link->arguments);
    VEC_FREE(&link->sent);
    free(link);
}

static void write_all(struct link *link, const char *bytes, size_t len)
{
    while (link->is_open && len > 0) {
        ssize_t sent = send(link->fd, bytes, len, MSG_NOSIGNAL);
        if (sent < 0) {
            link->is_open = errno == EAGAIN && await(link, link->fd, POLLOUT);
            continue;
        }
        bytes += sent;
        len -= (size_t)sent;
    }
}

void link_send(struct link *link, const char *body, size_t len)
{
    link->sent.len = 0;
    packet_frame(&link->sent, body, len);
    write_all(link, link->sent.items, link->sent.len);
}

/* PACKET_NONE once all that has come is used up. */
static enum packet_event next_event(struct link *link)
{
    if (link->input_at == link->input_len && link->is_open) {
        ssize_t got = recv(link->fd, link->input, sizeof link->input, 0);
        link->is_open = got > 0 || (got < 0 && errno == EAGAIN);
        link->input_at = 0;
        link->input_len = (size_t)MAX(got, 0);
    }
    while (link->input_at < link->input_len) {
        enum packet_event event = packet_feed(&link->reader, link->input[link->input_at++]);
        if (link->acknowledges && event == PACKET_RESEND)
            write_all(link, link->sent.items, link->sent.len);
        else if (link->acknowledges && (event == PACKET_WHOLE || event == PACKET_DAMAGED))
            write_all(link, event == PACKET_WHOLE ? "+" : "-", 1);
        link->has_interrupt |= event == PACKET_INTERRUPT;
        if (event == PACKET_WHOLE)
            return event;
    }
    return PACKET_NONE;
}

bool link_receive(struct link *link)
{
    while (link->is_open) {
        if (link->input_at == link->input_len && !await(link, link->fd, POLLIN))
            link->is_open = false;
        else if (next_event(link) == PACKET_WHOLE)
            return true;
    }
    return false;
}

bool link_is_interrupted(struct link *link)
{
    link->is_open &= !atomic_load(link->stop);
    next_event(link);
    return link->has_interrupt || !link->is_open;
}
