#include "agent/descriptor.h"

#include <asm/stat.h>
#include <linux/close_range.h>
#include <linux/fcntl.h>
#include <linux/fs.h>
#include <linux/stat.h>

#include "agent/probe.h"
#include "agent/process.h"
#include "agent/readiness.h"
#include "agent/run.h"
#include "agent/signal_fd.h"
#include "agent/timer.h"

#define MAX_DESCRIPTORS (1 << 20) /* the kernel's default ceiling */
/* Objects are numbered as they are made, or from these. */
#define KEYED_OBJECTS (1U << 28)
#define THREAD_OBJECTS (1U << 27)
#define MAX_ORIGINALS RF_HIDDEN_FD_MIN

struct descriptor {
    uint16_t flags;
    bool is_original; /* open since before the snapshot */
    uint32_t object;
};

/* A descriptor as it was at the snapshot. */
struct original {
    bool open, moved, changed;
    int spare; /* a hidden duplicate, once the target has closed or replaced it; else 0 */
    long offset, fd_flags, status_flags;
};

static TABLE struct descriptor table[MAX_DESCRIPTORS];
static uint32_t table_end;
static RUN uint32_t object_count, file_count, handed_count;
static COMMON uint32_t watchers[1 << 14]; /* by object */
static COMMON struct {
    uint64_t device, inode;
} files[256];
static COMMON struct {
    uint32_t fd;
    struct descriptor descriptor;
} handed[4096]; /* across exec */
static bool journal_is_used;
static KEPT struct original originals[MAX_ORIGINALS];
static KEPT uint32_t originals_end;
static KEPT uint64_t hidden; /* a bit for each number from RF_HIDDEN_FD_MIN */

static bool is_hidden(uint32_t fd)
{
    return fd >= RF_HIDDEN_FD_MIN && fd < RF_HIDDEN_FD_END &&
           (hidden >> (fd - RF_HIDDEN_FD_MIN) & 1);
}

static void log_slot(uint32_t fd, enum rf_access access)
{
    if (self->process->has_rivals_within)
        probe_access(RF_PLACE_DESCRIPTOR + ((uint64_t)self->process->space << 32) +
                         8 * (uint64_t)fd,
                     8, access);
}

static void log_object(uint32_t object, enum rf_access access)
{
    probe_access(RF_PLACE_OBJECT + 8 * (uint64_t)object, 8, access);
    uint32_t watcher = self->logs && access == RF_WRITE ? watchers[object % COUNT_OF(watchers)] : 0;
    if (watcher)
        probe_access(RF_PLACE_OBJECT + 8 * (uint64_t)watcher, 8, RF_READ | RF_WRITE);
}

static void drop(uint32_t fd)
{
    if (table[fd].flags & FD_SIGNALS)
        signal_fd_close((int)fd);
    if (table[fd].flags & FD_TIMER)
        timer_close_descriptor((int)fd);
    table[fd] = (struct descriptor){ 0 };
}

void descriptor_init(bool after_exec)
{
    hidden = (uint64_t)1 << (RF_SHARED_FD - RF_HIDDEN_FD_MIN);
    for (int fd = 0; !after_exec && fd < 3; fd++)
        descriptor_opened(fd, fd == 1 ? FD_STDOUT : fd == 2 ? FD_STDERR : 0);
    for (uint32_t i = 0; after_exec && i < handed_count; i++) {
        table[handed[i].fd] = handed[i].descriptor;
        table_end = handed[i].fd + 1;
        if (SYS(fcntl, handed[i].fd, F_GETFD) < 0)
            drop(handed[i].fd);
    }
}

void descriptor_prepare_exec(void)
{
    handed_count = 0;
    for (uint32_t fd = 0; fd < table_end && handed_count < COUNT_OF(handed); fd++) {
        if (table[fd].flags & FD_OPEN) {
            handed[handed_count].fd = fd;
            handed[handed_count++].descriptor = table[fd];
        }
    }
}

void descriptor_forget_snapshot(void)
{
    for (uint32_t fd = 0; fd < MIN(table_end, originals_end); fd++)
        table[fd].is_original = false;
}

void descriptor_watch(uint64_t fd, int set)
{
    if (!(descriptor_flags(fd) & FD_OPEN) || !(run_flags & RF_PLAN_RECORD))
        return;
    uint32_t watcher =
        descriptor_flags((uint64_t)set) ? table[set].object : THREAD_OBJECTS + self->index;
    watchers[table[(uint32_t)fd].object % COUNT_OF(watchers)] = watcher;
    descriptor_use(fd, false);
    if (set < 0)
        log_object(watcher, RF_READ);
}

uint32_t descriptor_object_of_key(uint64_t key)
{
    return KEYED_OBJECTS + (uint32_t)(mix64(key) >> 40);
}

void descriptor_identify(uint64_t fd, uint64_t key)
{
    if (descriptor_flags(fd) & FD_OPEN)
        table[(uint32_t)fd].object = descriptor_object_of_key(key);
}

uint32_t descriptor_name_file(uint64_t device, uint64_t inode)
{
    uint32_t index = 0;
    while (index < file_count && (files[index].device != device || files[index].inode != inode))
        index++;
    if (index == COUNT_OF(files))
        return index + (uint32_t)(mix_in(device, inode) >> 46);
    files[index].device = device;
    files[index].inode = inode;
    file_count = MAX(file_count, index + 1);
    return index;
}

bool descriptor_may_block(uint64_t fd)
{
    uint32_t flags = descriptor_flags(fd);
    return !(flags & FD_OUTPUT) && (flags & (FD_CLASSIFIED | FD_MAY_BLOCK)) != FD_CLASSIFIED;
}

uint32_t descriptor_flags(uint64_t fd)
{
    return (uint32_t)fd < table_end ? table[(uint32_t)fd].flags : 0;
}

uint32_t descriptor_object(uint64_t fd)
{
    return descriptor_flags(fd) ? table[(uint32_t)fd].object : 0;
}

int descriptor_find(uint32_t object)
{
    for (uint32_t fd = 0; fd < table_end; fd++)
        if (table[fd].object == object)
            return (int)fd;
    return -1;
}

void descriptor_note_fork(void)
{
    for (uint32_t fd = 0; fd < table_end; fd++)
        if (table[fd].flags & FD_TIMER)
            timer_copy_descriptor((int)fd, true);
}

bool descriptor_is_original(uint64_t fd)
{
    return (uint32_t)fd < table_end && table[(uint32_t)fd].is_original;
}

bool descriptor_use(uint64_t number, bool changes)
{
    uint32_t fd = (uint32_t)number;
    if (fd >= MAX_DESCRIPTORS || is_hidden(fd))
        return false;
    log_slot(fd, RF_READ);
    uint32_t flags = descriptor_flags(fd);
    if (!(flags & FD_OPEN) || (flags & FD_OUTPUT))
        return true;
    log_object(table[fd].object, changes ? RF_WRITE : RF_READ);
    if (changes && table[fd].is_original)
        originals[fd].moved = journal_is_used = true;
    return true;
}

uint32_t descriptor_classify(uint64_t fd)
{
    struct stat status;
    uint32_t flags = descriptor_flags(fd);
    if ((flags & FD_CLASSIFIED) || SYS(fstat, fd, &status) < 0)
        return flags;
    flags |= FD_CLASSIFIED;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISBLK(status.st_mode))
        flags |= FD_MAY_BLOCK;
    if (S_ISSOCK(status.st_mode))
        flags |= FD_SOCKET;
    if (flags & FD_OPEN)
        table[(uint32_t)fd].flags = (uint16_t)flags;
    /* Two openings of one file are one object. */
    if (S_ISREG(status.st_mode) && !(flags & FD_THREAD_NAME) &&
        (run_result.flags & RF_RAN_CONCURRENTLY))
        descriptor_identify(fd, mix_in(status.st_dev, status.st_ino));
    return flags;
}

long descriptor_opened(long fd, uint32_t flags)
{
    if (fd < 0 || fd >= MAX_DESCRIPTORS)
        return fd;
    table[fd] =
        (struct descriptor){ .flags = (uint16_t)(flags | FD_OPEN), .object = ++object_count };
    table_end = MAX(table_end, (uint32_t)fd + 1);
    log_slot((uint32_t)fd, RF_WRITE);
    return fd;
}

long descriptor_duplicated(long fd, uint64_t original)
{
    if (descriptor_opened(fd, descriptor_flags(original)) < 0)
        return fd;
    const struct descriptor *source = &table[(uint32_t)original];
    table[fd].object = source->object;
    if (source->flags & FD_TIMER)
        timer_copy_descriptor((int)fd, false);
    if (source->flags & FD_SIGNALS)
        signal_fd_duplicate((int)fd, (int)original);
    if (source->is_original) /* they share an offset and status flags */
        originals[(uint32_t)original].moved = originals[(uint32_t)original].changed =
            journal_is_used = true;
    return fd;
}

void descriptor_will_change(uint64_t fd)
{
    if (descriptor_is_original(fd))
        originals[(uint32_t)fd].changed = journal_is_used = true;
}

static void keep_spare(uint32_t fd)
{
    struct original *original = &originals[fd];
    original->changed = journal_is_used = true;
    if (original->spare)
        return;
    long spare = SYS(fcntl, fd, F_DUPFD_CLOEXEC, RF_HIDDEN_FD_MIN);
    if (spare >= RF_HIDDEN_FD_MIN && spare < RF_HIDDEN_FD_END) {
        original->spare = (int)spare;
        hidden |= (uint64_t)1 << (spare - RF_HIDDEN_FD_MIN);
    } else {
        SYS(close, spare);
        run_spoil();
    }
}

/* Call before the kernel closes `fd`. */
static void forget(uint32_t fd)
{
    if (!(descriptor_flags(fd) & FD_OPEN))
        return;
    log_slot(fd, RF_WRITE);
    if (!(table[fd].flags & FD_OUTPUT))
        log_object(table[fd].object, RF_WRITE);
    if (table[fd].is_original)
        keep_spare(fd);
    drop(fd);
}

long on_close(struct call *call)
{
    forget((uint32_t)call->arg[0]);
    long result = sys_forward(call);
    readiness_changed(true);
    return result;
}

void descriptor_close_all(void)
{
    on_close_range(&(struct call){ .arg = { 0, UINT32_MAX } });
}

void descriptor_leave_behind(void)
{
    for (uint32_t fd = 0; fd < table_end; fd++)
        table[fd].flags &= (uint16_t) ~(FD_SIGNALS | FD_TIMER);
    descriptor_close_all();
}

long on_close_range(struct call *call)
{
    uint32_t first = (uint32_t)call->arg[0], last = (uint32_t)call->arg[1];
    if (first > last)
        return -EINVAL;
    for (uint32_t fd = first; fd <= last && fd < table_end; fd++) {
        if (!(table[fd].flags & FD_OPEN))
            continue;
        if (call->arg[2] & CLOSE_RANGE_CLOEXEC) {
            descriptor_will_change(fd);
            SYS(fcntl, fd, F_SETFD, FD_CLOEXEC);
        } else {
            forget(fd);
            SYS(close, fd);
        }
    }
    readiness_changed(true);
    return 0;
}

long on_dup(struct call *call)
{
    return descriptor_duplicated(sys_forward(call), call->arg[0]);
}

long on_dup_to(struct call *call)
{
    uint32_t from = (uint32_t)call->arg[0], to = (uint32_t)call->arg[1];
    if (is_hidden(to))
        return -EBADF;
    if (from == to || !(descriptor_flags(from) & FD_OPEN))
        return sys_forward(call);
    forget(to);
    long result = on_dup(call);
    readiness_changed(true);
    return result;
}

long on_pipe(struct call *call)
{
    int ends[2];
    long result = sys_forward(call);
    if (result == 0 && PEEK(&ends, call->arg[call->number == __NR_socketpair ? 3 : 0]))
        descriptor_duplicated(ends[1], (uint64_t)descriptor_opened(ends[0], 0));
    return result;
}

void descriptor_note_snapshot(void)
{
    for (uint32_t fd = 0; fd < table_end; fd++) {
        if (!(table[fd].flags & FD_OPEN))
            continue;
        if (fd >= MAX_ORIGINALS) {
            run_spoil();
            return;
        }
        table[fd].is_original = true;
        originals[fd] = (struct original){ .open = true,
                                           .offset = SYS(lseek, fd, 0, SEEK_CUR),
                                           .fd_flags = SYS(fcntl, fd, F_GETFD),
                                           .status_flags = SYS(fcntl, fd, F_GETFL) };
        originals_end = fd + 1;
    }
}

static void restore(uint32_t fd, struct original *original)
{
    if (original->changed) {
        if (original->spare)
            SYS(dup2, original->spare, fd);
        SYS(fcntl, fd, F_SETFD, original->fd_flags);
        SYS(fcntl, fd, F_SETFL, original->status_flags);
    }
    if (original->moved && original->offset >= 0)
        SYS(lseek, fd, original->offset, SEEK_SET);
    original->moved = original->changed = false;
}

/* Offsets and status flags are shared with the template, and so with every runner before. */
void descriptor_reset_offsets(void)
{
    for (uint32_t fd = 0; fd < originals_end; fd++) {
        originals[fd].moved = originals[fd].changed = originals[fd].open;
        restore(fd, &originals[fd]);
    }
}

void descriptor_rewind(void)
{
    for (uint32_t fd = 0; fd < table_end; fd++)
        if ((table[fd].flags & FD_OPEN) && !table[fd].is_original)
            SYS(close, fd);
    for (uint32_t fd = 0; journal_is_used && fd < originals_end; fd++)
        restore(fd, &originals[fd]);
}
