#include "agent/file_guard.h"

#include <asm/stat.h>
#include <linux/fcntl.h>
#include <linux/limits.h>

#include "agent/descriptor.h"
#include "agent/path.h"
#include "agent/run.h"

enum place { NO_FILE = 0, SCRATCH = 1, COVERED = 2, ELSEWHERE = 4, UNKNOWN = COVERED | ELSEWHERE };

/* Not on the stack, which is small. No other thread runs while it is in use. */
static KEPT char text[PATH_MAX];
static KEPT char directory_at_snapshot[PATH_MAX];

static bool is_below(const char *path, const char *folder)
{
    const char *rest = *folder ? text_after(path, folder) : NULL;
    return rest && (!*rest || *rest == '/');
}

static enum place place_of_path(const char *path)
{
    if (is_below(path, shared.setting.scratch_path))
        return SCRATCH;
    for (size_t i = 0; i < RF_MAX_COVERED; i++)
        if (is_below(path, shared.files.covered[i]))
            return COVERED;
    bool is_device = is_below(path, "/dev") && !is_below(path, "/dev/shm");
    return *path != '/' || is_device || is_below(path, "/proc") || text_after(path, "/memfd:")
               ? NO_FILE
               : ELSEWHERE;
}

static enum place place_of_descriptor(uint32_t fd)
{
    static const char prefix[] = "/proc/self/fd/";
    char link[sizeof prefix + 10], *at = link + sizeof link - 1;
    *at = '\0';
    do
        *--at = (char)('0' + fd % 10);
    while (fd /= 10);
    at = memcpy(at - (sizeof prefix - 1), prefix, sizeof prefix - 1);
    long len = SYS(readlink, at, text, sizeof text - 1);
    if (len < 0)
        return len == -ENOENT ? NO_FILE : UNKNOWN;
    text[len] = '\0';
    return place_of_path(text);
}

/* False if there is no such file. */
static bool find_place(int directory, const char *name, enum place *place)
{
    long fd = SYS(openat, directory, *name ? name : ".", O_PATH | O_CLOEXEC);
    *place = fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM ? UNKNOWN : NO_FILE;
    if (fd >= 0) {
        *place = place_of_descriptor((uint32_t)fd);
        SYS(close, fd);
    }
    return fd != -ENOENT;
}

static const char *parent_of(const char *name)
{
    size_t len = strlen(name);
    while (len > 1 && name[len - 1] == '/')
        len--;
    while (len > 0 && name[len - 1] != '/')
        len--;
    memcpy(text, name, len);
    text[len] = '\0';
    return text;
}

static enum place place_of_name(int directory, const char *name, bool follows)
{
    enum place place;
    struct stat status;
    if (!*name && directory != AT_FDCWD)
        return place_of_descriptor((uint32_t)directory);
    if (follows && find_place(directory, name, &place))
        return place;
    /* A dangling link, through which a file may be made anywhere. */
    if (follows && SYS(newfstatat, directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return UNKNOWN;
    find_place(directory, parent_of(name), &place);
    return place;
}

void file_guard_change(int directory, const char *name, enum change change)
{
    enum place place = name ? place_of_name(directory, name, change != CHANGE_ENTRY) : UNKNOWN;
    /* An overlay would only cut it off from whoever holds its other end. */
    if (place == COVERED && shared.files.overlay == RF_OVERLAY_ON_DEMAND &&
        change == CHANGE_BY_OPEN && path_is_fifo(directory, (uint64_t)name))
        place = ELSEWHERE;
    if ((place & COVERED) && shared.files.overlay == RF_OVERLAY_ON_DEMAND)
        run_refuse(RF_NEEDS_OVERLAY, 0);
    if (place & (SCRATCH | COVERED))
        run_result.flags |= RF_WROTE_SCRATCH;
    if (place & ELSEWHERE)
        run_result.flags |= RF_WROTE_OUTSIDE;
}

static bool names_library(const char *name)
{
    for (const char *rest; *name; name++)
        if ((rest = text_after(name, ".so")) && (!*rest || *rest == '.'))
            return true;
    return false;
}

/* A descriptor belongs to one overlay, so each run has to open its own. The loader keeps none. */
void file_guard_read(const char *name)
{
    if (shared.files.overlay == RF_OVERLAY_IN_USE && !run_has_snapshot() &&
        (*name != '/' || place_of_path(name) == COVERED) && !names_library(name))
        run_need_snapshot();
}

long file_guard_result(const struct call *call, long result)
{
    if (result == -EOVERFLOW && shared.files.overlay == RF_OVERLAY_IN_USE)
        run_refuse(RF_CANNOT_COPY_UP, call->number);
    /* Many programs cope with this one. */
    if (result == -EXDEV && shared.files.overlay == RF_OVERLAY_IN_USE)
        run_result.flags |= RF_CROSSED_MOUNTS;
    return result;
}

void file_guard_note_snapshot(void)
{
    if (shared.files.overlay != RF_OVERLAY_IN_USE)
        return;
    bool is_stuck = SYS(getcwd, directory_at_snapshot, sizeof directory_at_snapshot) < 0;
    /* The first three were opened outside. */
    for (uint32_t fd = 3; fd < RF_HIDDEN_FD_MIN; fd++)
        is_stuck |= (descriptor_flags(fd) & FD_OPEN) && place_of_descriptor(fd) == COVERED;
    if (is_stuck)
        run_result.flags |= RF_SPOILED | RF_SPOILED_TEMPLATE;
}

void file_guard_rewind(void)
{
    if (shared.files.overlay == RF_OVERLAY_IN_USE)
        SYS(chdir, directory_at_snapshot);
}

long on_change_attributes(struct call *call)
{
    if (!(descriptor_flags(call->arg[0]) & FD_OUTPUT)) {
        run_need_snapshot();
        file_guard_change((int)call->arg[0], "", CHANGE_FILE);
    }
    return file_guard_result(call, sys_forward(call));
}
