#include "agent/transfer.h"

#include <asm/signal.h>
#include <asm/socket.h>
#include <linux/fcntl.h>
#include <linux/uio.h>

#include "agent/clock.h"
#include "agent/comm.h"
#include "agent/descriptor.h"
#include "agent/identity.h"
#include "agent/output.h"
#include "agent/probe.h"
#include "agent/readiness.h"
#include "agent/signal_fd.h"
#include "agent/signals.h"
#include "agent/socket.h"

#define BATCH_ENTRY_SIZE (sizeof(struct message) + 8) /* struct mmsghdr */
#define SPLICE_NONBLOCK 2

/* The buffers of a call. For one with a single buffer, `vector` is null and `only` is that. */
struct buffers {
    uint64_t vector, count;
    struct iovec only;
};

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
        return (struct buffers){ .vector = call->arg[1], .count = MIN(call->arg[2], UIO_MAXIOV) };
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
    bool has_flags = call->number == __NR_sendto || call->number == __NR_recvfrom;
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

/* Returns the flags that block_again() needs, or less than 0 if it does not block anyway. */
static long unblock(uint64_t fd)
{
    long flags = SYS(fcntl, fd, F_GETFL);
    if (flags < 0 || (flags & O_NONBLOCK))
        return -1;
    SYS(fcntl, fd, F_SETFL, flags | O_NONBLOCK);
    return flags;
}

static void block_again(uint64_t fd, long flags)
{
    if (flags >= 0)
        SYS(fcntl, fd, F_SETFL, flags);
}

long transfer_try(struct call *call, bool *blocks)
{
    long flags = unblock(call->arg[0]);
    long result = sys_forward(call);
    block_again(call->arg[0], flags);
    *blocks = flags >= 0;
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
    if (fd_flags & FD_THREAD_NAME) {
        struct iovec name = buffer_at(&buffers, 0);
        return comm_write(call->arg[0], (uint64_t)name.iov_base, name.iov_len);
    }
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

/* One message at a time, so that each has its address translated. */
static long move_batch(const struct call *call, long number, long (*move)(struct call *call))
{
    uint64_t flags = call->arg[3] & ~(uint64_t)MSG_WAITFORONE, entry = call->arg[1];
    long done = 0;
    for (; done < MIN((uint32_t)call->arg[2], UIO_MAXIOV); done++, entry += BATCH_ENTRY_SIZE) {
        long moved = move(&(struct call){ number, { call->arg[0], entry, flags } });
        if (moved >= 0 && !POKE(entry + sizeof(struct message), &(uint32_t){ (uint32_t)moved }))
            moved = -EFAULT;
        if (moved < 0)
            return done ?: moved;
        flags |= call->arg[3] & MSG_WAITFORONE ? MSG_DONTWAIT : 0;
        readiness_changed(number == __NR_sendmsg);
    }
    return done;
}

long on_sendmmsg(struct call *call)
{
    return move_batch(call, __NR_sendmsg, on_write);
}

/* The kernel looks at the timeout only after each message, so it is as if that were always over. */
long on_recvmmsg(struct call *call)
{
    call->arg[3] |= call->arg[4] ? MSG_WAITFORONE : 0;
    return move_batch(call, __NR_recvmsg, on_read);
}

/* Tries with both ends made non-blocking. If either would block, `wait` is for which, and otherwise
 * its descriptor is -1. */
static long try_splice(struct call *call, uint64_t from, uint64_t to, struct pollfd *wait)
{
    long from_flags = unblock(from), to_flags = unblock(to);
    long result = sys_forward(call);
    block_again(to, to_flags);
    block_again(from, from_flags);
    *wait = (struct pollfd){ .fd = (int)from, .events = POLLIN };
    bool has_input = result != -EAGAIN || SYS(poll, wait, 1, 0) == 1;
    if (has_input)
        *wait = (struct pollfd){ .fd = (int)to, .events = POLLOUT };
    if (result != -EAGAIN || (has_input ? to_flags : from_flags) < 0)
        wait->fd = -1;
    return result;
}

/* Not to or from a stream that the agent plays: callers take EINVAL to mean that they must read and
 * write instead. */
long on_splice(struct call *call)
{
    long number = call->number;
    uint64_t from = call->arg[number == __NR_sendfile];
    uint64_t to = call->arg[number == __NR_sendfile ? 0 : number == __NR_tee ? 1 : 2];
    uint64_t flags = number == __NR_splice ? call->arg[5] : number == __NR_tee ? call->arg[3] : 0;
    if (!descriptor_use(number == __NR_sendfile ? from : to, true))
        return -EBADF;
    uint32_t kinds = descriptor_classify(from) | descriptor_classify(to);
    if (kinds & (FD_OUTPUT | FD_RANDOM | FD_SIGNALS))
        return -EINVAL;
    if (!(kinds & FD_MAY_BLOCK))
        return sys_forward(call);
    for (;;) {
        struct pollfd wait;
        long result = try_splice(call, from, to, &wait);
        if (result == -EPIPE)
            signals_send_to_self(SIGPIPE);
        if (wait.fd < 0 || (flags & SPLICE_NONBLOCK) ||
            (result = transfer_await((uint64_t)wait.fd, wait.events)) != 0)
            return result;
    }
}
