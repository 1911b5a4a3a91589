#include "agent/signal_fd.h"

#include <linux/fcntl.h>
#include <linux/signalfd.h>

#include "agent/descriptor.h"
#include "agent/host.h"
#include "agent/readiness.h"
#include "agent/run.h"
#include "agent/transfer.h"

static struct signal_fd *find(int fd)
{
    for (uint32_t i = 0; i < self->process->signal_fd_count; i++)
        if (self->process->signal_fds[i].fd == fd)
            return &self->process->signal_fds[i];
    return NULL;
}

static struct signal_fd *add(int fd, uint64_t set)
{
    if (self->process->signal_fd_count == COUNT_OF(self->process->signal_fds))
        run_refuse(RF_NO_ROOM, __NR_signalfd4);
    struct signal_fd *entry = &self->process->signal_fds[self->process->signal_fd_count++];
    *entry = (struct signal_fd){ fd, set };
    return entry;
}

void signal_fd_notify(const struct process *process)
{
    if (!host_is(process->host) && process->signal_fd_count)
        readiness_tell(process);
    for (uint32_t i = 0; process == self->process && i < process->signal_fd_count; i++) {
        const struct signal_fd *entry = &process->signal_fds[i];
        uint64_t one = 1;
        /* A fork shares the eventfd, so another process may have left it either way. */
        struct pollfd polled = { .fd = entry->fd, .events = POLLIN };
        bool is_readable = SYS(poll, &polled, 1, 0) == 1;
        if (signals_take(entry->set, NULL) == is_readable)
            continue;
        if (is_readable) {
            SYS(read, entry->fd, &one, sizeof one);
        } else {
            SYS(write, entry->fd, &one, sizeof one);
            readiness_tell(process);
        }
    }
}

long signal_fd_read(uint64_t fd, struct iovec buffer)
{
    const struct signal_fd *entry = find((int)fd);
    struct signal_info info;
    long result = entry && buffer.iov_len >= sizeof(struct signalfd_siginfo) ? 0 : -EINVAL;
    while (!result && !signals_take(entry->set, &info)) {
        signal_fd_notify(self->process);
        result = SYS(fcntl, fd, F_GETFL) & O_NONBLOCK ? -EAGAIN : transfer_await(fd, POLLIN);
    }
    if (result)
        return result;
    signal_fd_notify(self->process);
    struct signalfd_siginfo record = { .ssi_signo = (uint32_t)info.number,
                                       .ssi_code = info.code,
                                       .ssi_pid = info.pid,
                                       .ssi_uid = info.uid,
                                       .ssi_status = (int32_t)info.value,
                                       .ssi_int = (int32_t)info.value,
                                       .ssi_ptr = info.value };
    return POKE(buffer.iov_base, &record) ? (long)sizeof record : -EFAULT;
}

void signal_fd_duplicate(int fd, int original)
{
    const struct signal_fd *entry = find(original);
    if (entry)
        add(fd, entry->set);
}

void signal_fd_close(int fd)
{
    struct signal_fd *entry = find(fd);
    if (entry)
        *entry = self->process->signal_fds[--self->process->signal_fd_count];
}

long on_signalfd(struct call *call)
{
    struct signal_fd *entry = find((int)call->arg[0]);
    uint64_t set;
    if (!PEEK(&set, call->arg[1]))
        return -EFAULT;
    if (!entry && (int)call->arg[0] != -1)
        return -EINVAL;
    if (!entry) {
        long fd = descriptor_opened(
            SYS(eventfd2, 0, call->number == __NR_signalfd4 ? call->arg[3] : 0), FD_SIGNALS);
        if (fd < 0)
            return fd;
        entry = add((int)fd, set);
    }
    entry->set = set;
    signal_fd_notify(self->process);
    return entry->fd;
}
