#include "agent/signal_fd.h"

#include <linux/fcntl.h>
#include <linux/signalfd.h>

#include "agent/descriptor.h"
#include "agent/host.h"
#include "agent/readiness.h"
#include "agent/transfer.h"

struct signal_fd {
    int fd;
    bool is_readable;
    uint64_t set;
};

static struct signal_fd all[16];
static uint32_t count;

static struct signal_fd *find(int fd)
{
    for (struct signal_fd *entry = all; entry < all + count; entry++)
        if (entry->fd == fd)
            return entry;
    return NULL;
}

void signal_fd_notify(const struct process *process)
{
    if (!host_is(process->host) && process->has_signal_fd)
        readiness_tell(process);
    for (struct signal_fd *entry = all; process == self->process && entry < all + count; entry++) {
        uint64_t one = 1;
        if (signals_take(entry->set, NULL) == entry->is_readable)
            continue;
        entry->is_readable = !entry->is_readable;
        if (entry->is_readable) {
            SYS(write, entry->fd, &one, sizeof one);
            readiness_tell(process);
        } else if (SYS(poll, &((struct pollfd){ .fd = entry->fd, .events = POLLIN }), 1, 0) == 1) {
            SYS(read, entry->fd, &one, sizeof one);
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

void signal_fd_close(int fd)
{
    struct signal_fd *entry = find(fd);
    if (entry)
        *entry = all[--count];
}

long on_signalfd(struct call *call)
{
    struct signal_fd *entry = find((int)call->arg[0]);
    uint64_t set;
    if (!PEEK(&set, call->arg[1]))
        return -EFAULT;
    if (!entry && ((int)call->arg[0] != -1 || count == COUNT_OF(all)))
        return -EINVAL;
    if (!entry) {
        long fd = descriptor_opened(
            SYS(eventfd2, 0, call->number == __NR_signalfd4 ? call->arg[3] : 0), FD_SIGNALS);
        if (fd < 0)
            return fd;
        entry = &all[count++];
        *entry = (struct signal_fd){ .fd = (int)fd };
    }
    entry->set = set;
    self->process->has_signal_fd = true;
    signal_fd_notify(self->process);
    return entry->fd;
}
