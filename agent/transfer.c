#include "agent/transfer.h"

#include <asm/signal.h>
#include <asm/socket.h>
#include <linux/fcntl.h>
#include <linux/uio.h>

#include "agent/clock.h"
#include "agent/descriptor.h"
#include "agent/identity.h"
#include "agent/output.h"
#include "agent/probe.h"
#include "agent/readiness.h"
#include "agent/signal_fd.h"
#include "agent/signals.h"
#include "agent/socket.h"

/* The buffers of a call. For one with a single buffer, `vector` is null and `only` is that. */
struct buffers {
    uint64_t vector, count;
    struct iovec only;
};

static bool is_batch(const struct call *call)
{
    return call->number == __NR_sendmmsg || call->number == __NR_recvmmsg;
}

static struct buffers buffers_of(const struct call *call)
{
    struct message message = { 0 };
    switch (call->number) {
    case __NR_read:
    case __NR_write:
    case __NR_pread64:
    case __NR_pwrite64:
    case __NR_sendto:
    case __NR_recvfrom:
        return (struct buffers){ .count = 1, .only = { (void *)call->arg[1], call->arg[2] } };
    case __NR_sendmsg:
    case __NR_recvmsg:
        PEEK(&message, call->arg[1]);
        return (struct buffers){ .vector = message.vector,
                                 .count = MIN(message.count, UIO_MAXIOV) };
    default:
        return (struct buffers){ .vector = call->arg[1],
                                 .count = is_batch(call) ? 0 : MIN(call->arg[2], UIO_MAXIOV) };
    }
}

static struct iovec buffer_at(const struct buffers *buffers, uint64_t index)
{
    struct iovec buffer = buffers->only;
    if (buffers->vector)
        PEEK(&buffer, buffers->vector + index * sizeof buffer);
    return buffer;
}

/* The argument that holds MSG_ flags, or NULL. */
static uint64_t *message_flags(struct call *call)
{
    if (call->number == __NR_sendmsg || call->number == __NR_recvmsg)
        return &call->arg[2];
    bool has_flags = call->number == __NR_sendto || call->number == __NR_recvfrom || is_batch(call);
    return has_flags ? &call->arg[3] : NULL;
}

static void log_buffers(const struct buffers *buffers, long len, enum rf_access access)
{
    for (uint64_t i = 0; i < buffers->count && len > 0; i++) {
        struct iovec buffer = buffer_at(buffers, i);
        uint64_t part = MIN(buffer.iov_len, (uint64_t)len);
        probe_access((uint64_t)buffer.iov_base, part, access);
        len -= (long)part;
    }
}

static bool is_blocking(uint64_t fd)
{
    return !(SYS(fcntl, fd, F_GETFL) & O_NONBLOCK);
}

long transfer_try(struct call *call, bool *blocks)
{
    long flags = SYS(fcntl, call->arg[0], F_GETFL);
    *blocks = flags >= 0 && !(flags & O_NONBLOCK);
    if (*blocks)
        SYS(fcntl, call->arg[0], F_SETFL, flags | O_NONBLOCK);
    long result = sys_forward(call);
    if (*blocks)
        SYS(fcntl, call->arg[0], F_SETFL, flags);
    return result;
}

long transfer_await(uint64_t fd, short events)
{
    struct pollfd polled = { .fd = (int)fd, .events = events };
    uint64_t deadline = socket_deadline(fd, events);
    switch (readiness_wait(RF_WAIT_DESCRIPTOR, &polled, 1, deadline)) {
    case WAKE_WOKEN:
        return 0;
    case WAKE_TIMED_OUT:
        return -EAGAIN;
    case WAKE_INTERRUPTED:
        break;
    }
    return deadline == NEVER ? -ERESTARTSYS : -EINTR;
}

/* Moves something, parking first if need be. `blocks` says whether the caller wants to wait. */
static long move_some(struct call call, short events, bool *blocks)
{
    uint64_t fd = call.arg[0], *flags = message_flags(&call);
    bool asked_not_to = flags && (*flags & MSG_DONTWAIT);
    if (flags)
        *flags |= MSG_DONTWAIT | (events == POLLOUT ? MSG_NOSIGNAL : 0);
    for (;;) {
        long result = flags ? sys_forward(&call) : transfer_try(&call, blocks);
        if (flags)
            *blocks = !asked_not_to && is_blocking(fd);
        /* A FIFO that has never had a writer reads as ended, but does not poll so. */
        struct pollfd polled = { .fd = (int)fd, .events = POLLIN };
        bool too_early = result == 0 && !flags && events == POLLIN && call.arg[2] &&
                         SYS(poll, &polled, 1, 0) == 0;
        if (!*blocks || (result != -EAGAIN && !too_early))
            return result;
        if ((result = transfer_await(fd, events)) != 0)
            return result;
    }
}

/* Goes on from `done` bytes to the end of the buffers, one at a time. */
static long move_rest(struct call *call, const struct buffers *buffers, short events, long done)
{
    const uint64_t *flags = message_flags(call);
    long number = events == POLLOUT ? (flags ? __NR_sendto : __NR_write) : __NR_recvfrom;
    uint64_t skip = (uint64_t)done;
    for (uint64_t i = 0; i < buffers->count; i++) {
        struct iovec buffer = buffer_at(buffers, i);
        while (skip < buffer.iov_len) {
            struct call next = { number,
                                 { call->arg[0], (uint64_t)buffer.iov_base + skip,
                                   buffer.iov_len - skip, flags ? *flags : 0 } };
            bool blocks;
            readiness_changed(true);
            long moved = move_some(next, events, &blocks);
            /* A pipe signals even after part of a write, and a socket does not. */
            if (moved == -EPIPE && !(descriptor_flags(call->arg[0]) & FD_SOCKET))
                signals_send_to_self(SIGPIPE);
            if (moved <= 0)
                return done;
            done += moved;
            skip += (uint64_t)moved;
        }
        skip -= buffer.iov_len;
    }
    return done;
}

/* Serves a call on a stream that the agent plays itself. */
static long play_stream(const struct buffers *buffers, uint32_t fd_flags)
{
    long done = 0;
    for (uint64_t i = 0; i < buffers->count; i++) {
        struct iovec buffer = buffer_at(buffers, i);
        uint64_t address = (uint64_t)buffer.iov_base, len = MIN(buffer.iov_len, INT32_MAX);
        if (fd_flags & FD_RANDOM ? !identity_fill_random(address, len)
                                 : !output_write(fd_flags & FD_STDERR ? 1 : 0, address, len))
            return done ? done : -EFAULT;
        done += (long)len;
    }
    return done;
}

long on_read(struct call *call)
{
    struct buffers buffers = buffers_of(call);
    const uint64_t *flags = message_flags(call);
    uint32_t fd_flags = descriptor_classify(call->arg[0]);
    bool blocks = false;
    long result;
    if (fd_flags & FD_SIGNALS)
        return signal_fd_read(call->arg[0], buffer_at(&buffers, 0));
    if (fd_flags & FD_RANDOM)
        result = play_stream(&buffers, fd_flags);
    else
        result = fd_flags & FD_MAY_BLOCK ? move_some(*call, POLLIN, &blocks) : sys_forward(call);
    if (flags && result >= 0)
        socket_note_received(call);
    if (result > 0 && blocks && flags && (*flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
        socket_is_stream(call->arg[0]))
        result = move_rest(call, &buffers, POLLIN, result);
    log_buffers(&buffers, result, RF_WRITE);
    return result;
}

long on_write(struct call *call)
{
    struct buffers buffers = buffers_of(call);
    const uint64_t *flags = message_flags(call);
    uint32_t fd_flags = descriptor_flags(call->arg[0]);
    log_buffers(&buffers, INT32_MAX, RF_READ);
    if ((fd_flags & FD_OUTPUT) && !flags)
        return play_stream(&buffers, fd_flags);
    if (!(descriptor_classify(call->arg[0]) & FD_MAY_BLOCK))
        return sys_forward(call);
    struct destination destination;
    long result = flags ? socket_redirect(call, &destination) : 0;
    bool blocks;
    if (result < 0)
        return result;
    result = move_some(*call, POLLOUT, &blocks);
    if (result > 0 && blocks)
        result = move_rest(call, &buffers, POLLOUT, result);
    if (result == -EPIPE && !(flags && (*flags & MSG_NOSIGNAL)))
        signals_send_to_self(SIGPIPE);
    return result;
}

/* Only between plain files. Callers take EINVAL to mean that they must read and write instead. */
long on_splice(struct call *call)
{
    uint64_t first = call->arg[0];
    uint64_t second = call->arg[call->number == __NR_sendfile || call->number == __NR_tee ? 1 : 2];
    if (!descriptor_use(second, true))
        return -EBADF;
    if (call->number == __NR_sendfile && (descriptor_classify(first) & FD_SOCKET)) {
        bool blocks;
        return move_some(*call, POLLOUT, &blocks);
    }
    return (descriptor_classify(first) | descriptor_classify(second)) & FD_MAY_BLOCK
               ? -EINVAL
               : sys_forward(call);
}
