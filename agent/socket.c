#include "agent/socket.h"

#include <asm/socket.h>
#include <linux/in.h>

#include "agent/client.h"
#include "agent/clock.h"
#include "agent/descriptor.h"
#include "agent/identity.h"
#include "agent/path.h"
#include "agent/readiness.h"
#include "agent/run.h"
#include "agent/transfer.h"

enum { SOCK_STREAM = 1, SCM_RIGHTS = 1, TCP_NODELAY = 1 };

/* A bit for each name that the run has bound a local socket to, by its hash. */
static RUN uint64_t bound_names;
static RUN bool has_connected, has_outside_peer;

static long get_option(uint64_t fd, int name, void *value, uint32_t size)
{
    return SYS(getsockopt, fd, SOL_SOCKET, name, value, &size);
}

uint64_t socket_deadline(uint64_t fd, short events)
{
    time_value timeout = { 0 };
    if (descriptor_classify(fd) & FD_SOCKET)
        get_option(fd, events == POLLIN ? SO_RCVTIMEO_OLD : SO_SNDTIMEO_OLD, &timeout,
                   sizeof timeout);
    uint64_t span_ns = (uint64_t)timeout.tv_sec * NS_PER_S + (uint64_t)timeout.tv_usec * 1000;
    return span_ns ? clock_deadline_of(span_ns, CLOCK_RELATIVE) : NEVER;
}

bool socket_is_stream(uint64_t fd)
{
    int type = 0;
    get_option(fd, SO_TYPE, &type, sizeof type);
    return type == SOCK_STREAM;
}

static void note_descriptors(const struct message message)
{
    struct {
        uint64_t len;
        int level, type;
    } header;

    for (uint64_t at = 0; at + sizeof header <= message.control_len &&
                          PEEK(&header, message.control + at) && header.len >= sizeof header;
         at += ROUND_UP(header.len, 8)) {
        int fd;
        for (uint64_t i = sizeof header;
             header.level == SOL_SOCKET && header.type == SCM_RIGHTS && i < header.len;
             i += sizeof fd)
            if (PEEK(&fd, message.control + at + i))
                descriptor_opened(fd, 0);
    }
}

void socket_note_received(const struct call *call)
{
    struct message message;
    if (call->number == __NR_recvfrom)
        port_make_virtual(call->arg[4]);
    if (call->number == __NR_recvfrom || !PEEK(&message, call->arg[1]))
        return;
    port_make_virtual((uint32_t)message.name_len ? message.name : 0);
    note_descriptors(message);
}

bool socket_has_outside_peer(void)
{
    return has_outside_peer;
}

bool socket_has_connected(void)
{
    return has_connected;
}

static bool read_address(uint64_t from, uint64_t len, struct socket_address *address)
{
    memset(address, 0, sizeof *address);
    return sys_copy(address, (const void *)from, MIN((uint32_t)len, sizeof *address - 1));
}

/* The same for the two ends of a connection: the port or name that the server has. */
static uint64_t key_of(const struct socket_address *address)
{
    const char *name = (const char *)&address->port;
    return port_is_internet(address) ? address->port : mix_bytes(0, name, 1 + strlen(name + 1));
}

static uint64_t bit_of(const struct socket_address *address)
{
    return (uint64_t)1 << key_of(address) % 64;
}

/* Returns whether it is one of the run's own, or a negative errno. */
static long make_real(struct socket_address *address)
{
    if (port_is_internet(address))
        return port_make_real(address);
    return address->family != AF_UNIX || (bound_names & bit_of(address));
}

static void note_reached(const struct socket_address *address, bool is_own)
{
    has_connected = true;
    has_outside_peer |= !is_own;
    if (!is_own && port_is_internet(address))
        port_note_outside(address);
}

static long redirect(uint64_t *name, uint64_t len, struct socket_address *address)
{
    if (!*name || !(uint32_t)len || !read_address(*name, len, address))
        return 0;
    long is_own = make_real(address);
    if (is_own >= 0)
        note_reached(address, is_own);
    *name = (uint64_t)address;
    return MIN(is_own, 0);
}

long socket_redirect(struct call *call, struct destination *destination)
{
    struct message *message = &destination->message;
    if (call->number == __NR_sendto)
        return redirect(&call->arg[4], call->arg[5], &destination->address);
    if (call->number != __NR_sendmsg || !PEEK(message, call->arg[1]))
        return 0;
    call->arg[1] = (uint64_t)message;
    return redirect(&message->name, message->name_len, &destination->address);
}

/* Otherwise a second small write arrives 40 ms late, in real time. */
static void send_at_once(uint64_t fd)
{
    int on = 1;
    SYS(setsockopt, fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

long on_bind(struct call *call)
{
    struct socket_address address;
    struct path_buffer path;
    uint64_t fd = call->arg[0];
    int on = 1;
    if (!read_address(call->arg[1], call->arg[2], &address))
        return -EFAULT;
    if (port_is_internet(&address)) {
        /* The last run's connections may linger. */
        bool is_stream = socket_is_stream(fd);
        uint16_t port = __builtin_bswap16(address.port);
        if (is_stream)
            SYS(setsockopt, fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        long result = port_bind(fd, &address, call->arg[2]);
        if (result == 0 && port && !is_stream) /* a datagram server never calls listen() */
            client_note_listening(port);
        return result;
    }
    if (address.family == AF_UNIX) {
        bound_names |= bit_of(&address);
        descriptor_identify(fd, key_of(&address));
        if (*(const char *)&address.port)
            path_prepare(&(struct call){ .arg = { (uint64_t)&address.port } }, 0, true, &path);
        else
            run_result.flags |= RF_WROTE_OUTSIDE;
    }
    return sys_forward(call);
}

long on_listen(struct call *call)
{
    struct socket_address address = { 0 };
    uint32_t size = sizeof address - 1;
    long result = sys_forward(call);
    if (result < 0 || SYS(getsockname, call->arg[0], &address, &size) < 0)
        return result;
    client_note_listening(port_make_virtual((uint64_t)&address));
    descriptor_identify(call->arg[0], key_of(&address));
    return 0;
}

long on_getsockname(struct call *call)
{
    long result = sys_forward(call);
    if (result == 0)
        port_make_virtual(call->arg[1]);
    return result;
}

long on_getsockopt(struct call *call)
{
    long result = sys_forward(call);
    uint32_t len;
    if (result == 0 && (int)call->arg[1] == SOL_SOCKET && (int)call->arg[2] == SO_PEERCRED &&
        PEEK(&len, call->arg[4]) && len >= sizeof(int))
        identity_show_pid(call->arg[3]);
    return result;
}

long on_connect(struct call *call)
{
    uint64_t fd = call->arg[0];
    struct socket_address address;
    bool blocks;
    if (!read_address(call->arg[1], call->arg[2], &address))
        return -EFAULT;
    descriptor_identify(fd, key_of(&address));
    descriptor_use(fd, true);
    long is_own = make_real(&address);
    if (is_own < 0)
        return is_own;
    call->arg[1] = (uint64_t)&address;
    if (port_is_internet(&address))
        send_at_once(fd);
    long result = transfer_try(call, &blocks);
    while (blocks && result == -EAGAIN) { /* a local listener's queue is full */
        if (readiness_wait(RF_WAIT_DESCRIPTOR, NULL, 0, NEVER) == WAKE_INTERRUPTED)
            return -ERESTARTSYS;
        result = transfer_try(call, &blocks);
    }
    struct pollfd done = { .fd = (int)fd, .events = POLLOUT };
    if (result == -EINPROGRESS)
        SYS(poll, &done, 1, 0);
    if (result == 0 || (result == -EINPROGRESS && !(done.revents & POLLERR)))
        note_reached(&address, is_own);
    if (!blocks || result != -EINPROGRESS)
        return result;
    readiness_changed(true);
    if (!done.revents && (result = transfer_await(fd, POLLOUT)) != 0)
        return result == -EAGAIN ? -EINPROGRESS : -EINTR;
    /* Asking again gives the outcome, and leaves the socket as a blocking call would. */
    return transfer_try(call, &blocks);
}

long on_accept(struct call *call)
{
    for (;;) {
        bool blocks;
        long result = transfer_try(call, &blocks);
        if (result >= 0) {
            send_at_once((uint64_t)result);
            port_make_virtual(call->arg[1]);
            descriptor_duplicated(result, call->arg[0]); /* as one object with its listener */
        }
        if (result != -EAGAIN || !blocks || (result = transfer_await(call->arg[0], POLLIN)) != 0)
            return result;
    }
}
