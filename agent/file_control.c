#include "agent/file_control.h"

#include <asm/ioctls.h>
#include <asm/stat.h>
#include <linux/fcntl.h>
#include <linux/stat.h>

#include "agent/descriptor.h"
#include "agent/identity.h"
#include "agent/readiness.h"
#include "agent/run.h"

/* `call` is the form that does not wait. */
static long wait_for_lock(struct call *call)
{
    for (;;) {
        long result = sys_forward(call);
        if (result != -EAGAIN && result != -EACCES)
            return result;
        if (readiness_wait(RF_WAIT_FILE_LOCK, NULL, 0, NEVER) == WAKE_INTERRUPTED)
            return -ERESTARTSYS;
    }
}

/* A lock on a descriptor from before the snapshot would outlast the run. */
static void prepare_to_lock(uint64_t fd)
{
    run_need_snapshot();
    descriptor_use(fd, true);
    if (descriptor_is_original(fd))
        run_result.flags |= RF_SPOILED | RF_SPOILED_TEMPLATE;
}

static long lock_range(struct call *call)
{
    bool waits = call->arg[1] == F_SETLKW || call->arg[1] == F_OFD_SETLKW;
    prepare_to_lock(call->arg[0]);
    if (waits)
        call->arg[1] = call->arg[1] == F_SETLKW ? F_SETLK : F_OFD_SETLK;
    long result = waits ? wait_for_lock(call) : sys_forward(call);
    readiness_changed(true);
    return result;
}

static long find_lock(struct call *call)
{
    long result = sys_forward(call);
    struct flock lock;
    if (result == 0 && PEEK(&lock, call->arg[2]) && lock.l_type != F_UNLCK)
        identity_show_pid(call->arg[2] + offsetof(struct flock, l_pid));
    return result;
}

long on_flock(struct call *call)
{
    bool waits = !(call->arg[1] & LOCK_NB);
    prepare_to_lock(call->arg[0]);
    call->arg[1] |= LOCK_NB;
    return waits ? wait_for_lock(call) : sys_forward(call);
}

long on_fcntl(struct call *call)
{
    switch (call->arg[1] = (uint32_t)call->arg[1]) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return on_dup(call);
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return lock_range(call);
    case F_GETLK:
    case F_OFD_GETLK:
        return find_lock(call);
    case F_SETFD:
    case F_SETFL:
        descriptor_will_change(call->arg[0]);
        return sys_forward(call);
    case F_SETOWN: /* the kernel would signal real ids, so no SIGIO is ever sent */
    case F_SETOWN_EX:
        return 0;
    case F_SETLEASE:
    case F_NOTIFY:
        return -EINVAL;
    default:
        return sys_forward(call);
    }
}

long on_ioctl(struct call *call)
{
    uint32_t request = (uint32_t)call->arg[1];
    if (request == FIONBIO || request == FIOCLEX || request == FIONCLEX)
        descriptor_will_change(call->arg[0]);
    else if (descriptor_flags(call->arg[0]) & FD_OUTPUT)
        return -ENOTTY;
    return sys_forward(call);
}

long on_fstat(struct call *call)
{
    char first = '\0';
    if (call->number != __NR_fstat && call->arg[1])
        PEEK(&first, call->arg[1]);
    if (first || !(descriptor_flags(call->arg[0]) & FD_OUTPUT))
        return sys_forward(call);
    uint64_t inode = descriptor_flags(call->arg[0]) & FD_OUTPUT;
    if (call->number == __NR_statx) {
        struct statx pipe = { .stx_mask = STATX_BASIC_STATS,
                              .stx_blksize = RF_PAGE,
                              .stx_nlink = 1,
                              .stx_mode = S_IFIFO | 0600,
                              .stx_ino = inode };
        return POKE(call->arg[4], &pipe) ? 0 : -EFAULT;
    }
    struct stat pipe = {
        .st_ino = inode, .st_nlink = 1, .st_mode = S_IFIFO | 0600, .st_blksize = RF_PAGE
    };
    return POKE(call->arg[call->number == __NR_fstat ? 1 : 2], &pipe) ? 0 : -EFAULT;
}

long on_lseek(struct call *call)
{
    return descriptor_flags(call->arg[0]) & FD_OUTPUT ? -ESPIPE : sys_forward(call);
}

long on_sync_file(struct call *call)
{
    return descriptor_flags(call->arg[0]) & FD_OPEN ? 0 : -EBADF;
}
