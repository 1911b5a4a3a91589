#include "agent/path.h"

#include <asm/stat.h>
#include <linux/fcntl.h>
#include <linux/stat.h>

#include "agent/comm.h"
#include "agent/descriptor.h"
#include "agent/file_guard.h"
#include "agent/identity.h"
#include "agent/probe.h"
#include "agent/process.h"
#include "agent/readiness.h"
#include "agent/run.h"

/* False if it is not all there, or does not fit. */
static bool read_path(uint64_t address, struct path_buffer *buffer)
{
    for (size_t done = 0; address && done < sizeof buffer->text - 1;) {
        size_t part =
            MIN(64, MIN(RF_PAGE - (address + done) % RF_PAGE, sizeof buffer->text - 1 - done));
        buffer->text[done] = '\0';
        if (!sys_copy(buffer->text + done, (const void *)(address + done), part))
            return false;
        for (; part > 0; part--)
            if (!buffer->text[done++])
                return true;
    }
    buffer->text[address ? sizeof buffer->text - 1 : 0] = '\0';
    return false;
}

static bool is(const char *path, const char *name)
{
    const char *rest = text_after(path, name);
    return rest && !*rest;
}

/* What follows `prefix` and a decimal number. */
static const char *after_number(const char *text, const char *prefix, uint64_t *number)
{
    const char *digits = text_after(text, prefix), *at = digits;
    for (*number = 0; at && *at >= '0' && *at <= '9'; at++)
        *number = *number * 10 + (uint64_t)(*at - '0');
    return at != digits && (!*at || *at == '/') ? at : NULL;
}

/* Another process of the run. The kernel knows its files, but not its state: its real thread
 * sleeps whenever it is not its turn. A real id is never the longer, so it fits in place. */
static const char *redirect_to_other(struct path_buffer *buffer, uint64_t id, const char *rest)
{
    if (!identity_translate_pid(&id))
        return NULL;
    if (text_after(rest, "/stat") || text_after(rest, "/task") || is(rest, "/wchan") ||
        is(rest, "/syscall"))
        run_refuse(RF_WATCHES_PROCESS, 0);
    char *at = buffer->text + (rest - buffer->text);
    for (; id; id /= 10)
        *--at = (char)('0' + id % 10);
    static const char proc[] = "/proc/";
    return memcpy(at - (sizeof proc - 1), proc, sizeof proc - 1);
}

/* The target's ids are not the kernel's, and all its threads are one real thread. */
static const char *redirect_proc(struct path_buffer *buffer)
{
    uint64_t id;
    const char *rest = after_number(buffer->text, "/proc/", &id);
    if (rest && id != self->process->pid && id != self->tid)
        return id >= RF_FIRST_TID && id <= UINT32_MAX ? redirect_to_other(buffer, id, rest) : NULL;
    rest = rest ? rest : text_after(buffer->text, "/proc/self");
    if (!rest)
        return NULL;
    const char *in_task = after_number(rest, "/task/", &id);
    rest = in_task && fiber_find(id) && !is(in_task, "/comm") ? in_task : rest;
    static const char own[] = "/proc/self";
    return memcpy(buffer->text + (rest - buffer->text) - (sizeof own - 1), own, sizeof own - 1);
}

static void log_path(const char *path, bool changes)
{
    if (!*path)
        return;
    uint64_t hash = mix_bytes(0, path, strlen(path));
    probe_access(RF_PLACE_PATH + (hash >> 16 << 3), 8, changes ? RF_WRITE : RF_READ);
}

/* `name` is NULL unless all of `path` could be read. */
static void note_change(int directory, const char *path, const char *name, enum change change)
{
    bool is_device = text_after(path, "/dev/") && !text_after(path, "/dev/shm/");
    if (!is_device && !text_after(path, "/proc/")) {
        run_need_snapshot();
        log_path(path, true);
    }
    file_guard_change(directory, name, change);
}

static void note_changed_argument(const struct call *call, int index, const char *path, bool whole)
{
    long number = call->number;
    bool has_directory =
        index > 0 && number != __NR_rename && number != __NR_link && number != __NR_symlink;
    int directory = has_directory ? (int)call->arg[index - 1] : AT_FDCWD;
    bool follows = false;
    struct stat status;
    switch (number) {
    case __NR_mkdir:
    case __NR_mkdirat: /* mkdir -p tries every folder from the root down */
        if (whole && SYS(newfstatat, directory, path, &status, 0) == 0) {
            log_path(path, false);
            return;
        }
        break;
    case __NR_fchownat:
    case __NR_utimensat:
        follows = !(call->arg[number == __NR_fchownat ? 4 : 3] & AT_SYMLINK_NOFOLLOW);
        break;
    case __NR_truncate:
    case __NR_chmod:
    case __NR_fchmodat:
    case __NR_chown:
    case __NR_utime:
    case __NR_utimes:
    case __NR_futimesat:
    case __NR_setxattr:
    case __NR_removexattr:
        follows = true;
        break;
    default:
        break;
    }
    note_change(directory, path, whole || !call->arg[index] ? path : NULL,
                follows ? CHANGE_FILE : CHANGE_ENTRY);
}

void path_prepare(struct call *call, int index, bool changes, struct path_buffer *buffer)
{
    bool whole = read_path(call->arg[index], buffer);
    if (changes)
        note_changed_argument(call, index, buffer->text, whole);
    else
        log_path(buffer->text, false);
    const char *redirected = whole ? redirect_proc(buffer) : NULL;
    if (redirected)
        call->arg[index] = (uint64_t)redirected;
}

/* The descriptor that this name is another way to reach, or -1. */
static long named_descriptor(const char *path)
{
    uint64_t fd;
    const char *rest = after_number(path, "/dev/fd/", &fd);
    rest = rest ? rest : after_number(path, "/proc/self/fd/", &fd);
    if (rest && !*rest)
        return (long)fd;
    return is(path, "/dev/stdout") ? 1 : is(path, "/dev/stderr") ? 2 : -1;
}

static uint32_t kind_of(const char *path)
{
    long fd = named_descriptor(path);
    if (fd >= 0)
        return descriptor_flags((uint64_t)fd) & FD_OUTPUT;
    return is(path, "/dev/urandom") || is(path, "/dev/random") ? FD_RANDOM : 0;
}

/* The thread whose name is in this file, or NULL. */
static const struct fiber *named_in(const char *path)
{
    uint64_t tid;
    const char *rest = after_number(path, "/proc/self/task/", &tid);
    return rest && is(rest, "/comm") ? fiber_find(tid) : NULL;
}

bool path_is_fifo(uint64_t directory, uint64_t path)
{
    struct stat status;
    return SYS(newfstatat, directory, path, &status, 0) == 0 && S_ISFIFO(status.st_mode);
}

/* Opening a FIFO waits for its other end. A writer can tell when it has one. A reader cannot, so it
 * goes on, and its first read waits instead. */
static long open_without_blocking(uint64_t directory, uint64_t path, uint64_t flags, uint64_t mode)
{
    for (;;) {
        long fd = SYS(openat, directory, path, flags | O_NONBLOCK, mode);
        if (flags & (O_NONBLOCK | O_PATH))
            return fd;
        if (fd >= 0)
            SYS(fcntl, fd, F_SETFL, flags);
        if (fd != -ENXIO || !path_is_fifo(directory, path))
            return fd;
        if (readiness_wait(RF_WAIT_DESCRIPTOR, NULL, 0, NEVER) == WAKE_INTERRUPTED)
            return -ERESTARTSYS;
    }
}

long on_open(struct call *call)
{
    const uint64_t *arg = call->arg + (call->number == __NR_openat);
    uint64_t directory = call->number == __NR_openat ? call->arg[0] : (uint64_t)AT_FDCWD;
    bool is_creat = call->number == __NR_creat;
    uint64_t flags = is_creat ? O_CREAT | O_WRONLY | O_TRUNC : (uint32_t)arg[1];
    struct path_buffer name;
    bool whole = read_path(arg[0], &name);
    if (is(name.text, "/sys/devices/system/cpu/online") ||
        is(name.text, "/sys/devices/system/cpu/possible"))
        return descriptor_opened(identity_open_cpu_list(flags), 0);
    if (named_in(name.text))
        return comm_open(named_in(name.text), flags);
    if (flags & (O_ACCMODE | O_CREAT | O_TRUNC))
        note_change((int)directory, name.text, whole ? name.text : NULL, CHANGE_BY_OPEN);
    else
        file_guard_read(name.text);
    long fd = open_without_blocking(directory, arg[0], flags, is_creat ? arg[1] : arg[2]);
    if (fd >= 0 && readiness_any_unsure())
        readiness_changed(true);
    return descriptor_opened(fd, kind_of(name.text));
}
