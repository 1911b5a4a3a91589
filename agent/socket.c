#include "agent/socket.h"

#include <asm/socket.h>
#include <linux/in.h>

#include "agent/clock.h"
#include "agent/descriptor.h"
#include "agent/readiness.h"
#include "agent/run.h"
#include "agent/transfer.h"

enum { SOCK_STREAM = 1, SCM_RIGHTS = 1, TCP_NODELAY = 1, AF_INET = 2, AF_INET6 = 10 };

static bool has_bound, has_connected;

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

void socket_note_received(uint64_t message_address)
{
    struct message message;
    struct {
        uint64_t len;
        int level, type;
    } header;
    if (!PEEK(&message, message_address))
        return;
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

/* A target that both binds and connects is taken to be talking to itself. */
bool socket_has_outside_peer(void)
{
    return has_bound != has_connected;
}

/* Otherwise a second small write arrives 40 ms late, in real time. */
static void send_at_once(uint64_t fd)
{
    int on = 1;
    SYS(setsockopt, fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

long on_bind(struct call *call)
{
    struct {
        uint16_t family, port;
    } address = { 0 };
    int on = 1;
    PEEK(&address, call->arg[1]);
    bool is_internet = address.family == AF_INET || address.family == AF_INET6;
    if (!is_internet || address.port)
        run_result.flags |= RF_WROTE_OUTSIDE | RF_WROTE_SCRATCH;
    /* The last run's connections may linger. */
    if (is_internet && socket_is_stream(call->arg[0]))
        SYS(setsockopt, call->arg[0], SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    has_bound = true;
    return sys_forward(call);
}

long on_connect(struct call *call)
{
    uint64_t fd = call->arg[0];
    bool blocks;
    send_at_once(fd);
    long result = transfer_try(call, &blocks);
    while (blocks && result == -EAGAIN) { /* a local listener's queue is full */
        if (readiness_wait(RF_WAIT_DESCRIPTOR, NULL, 0, NEVER) == WAKE_INTERRUPTED)
            return -ERESTARTSYS;
        result = transfer_try(call, &blocks);
    }
    has_connected |= result == 0 || result == -EINPROGRESS;
    if (!blocks || result != -EINPROGRESS)
        return result;
    struct pollfd done = { .fd = (int)fd, .events = POLLOUT };
    if (SYS(poll, &done, 1, 0) == 0 && (result = transfer_await(fd, POLLOUT)) != 0)
        return result == -EAGAIN ? -EINPROGRESS : -EINTR;
    /* Asking again gives the outcome, and leaves the socket as a blocking call would. */
    return transfer_try(call, &blocks);
}

long on_accept(struct call *call)
{
    for (;;) {
        bool blocks;
        long result = transfer_try(call, &blocks);
        if (result >= 0)
            send_at_once((uint64_t)result);
        if (result != -EAGAIN || !blocks || (result = transfer_await(call->arg[0], POLLIN)) != 0)
            return result;
    }
}
