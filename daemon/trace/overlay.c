#include "daemon/trace/overlay.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "agent/abi.h"
#include "daemon/os.h"
#include "daemon/trace/cover.h"
#include "daemon/trace/folder.h"
#include "schedules/base/memory.h"

#define CHANNEL_FD 3

enum command { MOUNT, DISCARD_ALL, DISCARD_KEEPING_FIRST };

/* What the mounter sends when it has started, and after each command. */
struct reply {
    bool ok;
    bool in_user_namespace;
    struct error error; /* with `ok`, why a folder is not covered */
    char covered[RF_MAX_COVERED][RF_COVERED_PATH];
};

struct overlay {
    pid_t mounter;
    int channel, user_namespace, mount_namespace, root;
    struct reply state;
};

struct mounter {
    struct cover_setting setting;
    struct cover covers[RF_MAX_COVERED];
    size_t count;
    struct reply reply;
};

static bool leave_namespaces(struct reply *reply)
{
    reply->in_user_namespace = unshare(CLONE_NEWNS) < 0;
    return !reply->in_user_namespace || unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 ||
           fail_errno(&reply->error, "user namespaces are refused");
}

static bool enter_layer_store(struct cover_setting *setting, struct error *err)
{
    /* First of all: or the mounts to come would show in the namespace that this one copies. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno(err, "mounting is refused");
    AUTO_FREE char *store = must_format("%s/layers", setting->spared);
    setting->spared_fd = open(setting->spared, FOLDER_FLAGS);
    if (setting->spared_fd < 0 || (mkdir(store, S_IRWXU) < 0 && errno != EEXIST) ||
        mount("racefuzz", store, "tmpfs", 0, "mode=700") < 0 || chdir(store) < 0)
        return fail_errno(err, "mounting a tmpfs");
    setting->is_trusted = setxattr(".", "trusted.racefuzz", "", 0, 0) == 0;
    /* Without these an overlay mounts, but a folder that was removed cannot be made again. */
    if (!setting->is_trusted && setxattr(".", "user.racefuzz", "", 0, 0) < 0)
        return fail(err, "tmpfs has no user attributes, which came with Linux 6.6");
    return true;
}

static bool add_cover(struct mounter *mounter, const char *path)
{
    struct error why;
    if (strlen(path) >= RF_COVERED_PATH) {
        error_set(&why, "its name is too long");
    } else if (cover_mount(&mounter->covers[mounter->count], path, &mounter->setting, &why)) {
        (void)snprintf(mounter->reply.covered[mounter->count++], RF_COVERED_PATH, "%s", path);
        return true;
    }
    return fail(&mounter->reply.error, "%s can have no overlay: %s", path, why.text);
}

static bool mount_covers(struct mounter *mounter)
{
    const char *directory = mounter->setting.directory;
    if (!enter_layer_store(&mounter->setting, &mounter->reply.error))
        return false;
    static char tmp[PATH_MAX];
    if (!realpath(OVERLAY_TMP, tmp) || !add_cover(mounter, tmp) || !folder_contains(tmp, directory))
        add_cover(mounter, directory);
    return mounter->count > 0;
}

static bool obey(struct mounter *mounter, enum command command)
{
    if (command == MOUNT)
        return mount_covers(mounter);
    for (size_t i = 0; i < mounter->count; i++)
        if (!cover_discard(&mounter->covers[i], command == DISCARD_KEEPING_FIRST,
                           &mounter->reply.error))
            return false;
    return true;
}

/* Ends when racefuzz's end of the channel closes, however that comes about. */
static _Noreturn void be_mounter(int channel, const char *directory, const char *spared)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (dup2(channel, CHANNEL_FD) < 0)
        _exit(1);
    closefrom(CHANNEL_FD + 1);
    struct mounter mounter = { .setting = { .directory = directory, .spared = spared } };
    struct reply *reply = &mounter.reply;
    reply->ok = leave_namespaces(reply);
    enum command command;
    while (send(CHANNEL_FD, reply, sizeof *reply, 0) > 0 && reply->ok &&
           TEMP_FAILURE_RETRY(recv(CHANNEL_FD, &command, sizeof command, 0)) > 0)
        reply->ok = obey(&mounter, command);
    _exit(0);
}

static bool await_reply(struct overlay *overlay, struct error *err)
{
    struct reply *state = &overlay->state;
    if (TEMP_FAILURE_RETRY(recv(overlay->channel, state, sizeof *state, 0)) != sizeof *state)
        state->ok = fail(&state->error, "the process that mounts overlays was killed");
    return state->ok || fail(err, "%s", state->error.text);
}

static bool ask(struct overlay *overlay, enum command command, struct error *err)
{
    if (!overlay->state.ok)
        return fail(err, "%s", overlay->state.error.text);
    TEMP_FAILURE_RETRY(send(overlay->channel, &command, sizeof command, MSG_NOSIGNAL));
    return await_reply(overlay, err);
}

static int open_in_proc(const struct overlay *overlay, const char *name, int flags)
{
    AUTO_FREE char *path = must_format("/proc/%d/%s", overlay->mounter, name);
    return open(path, flags | O_CLOEXEC);
}

static bool write_in_proc(const struct overlay *overlay, const char *name, const char *text)
{
    AUTO_CLOSE int fd = open_in_proc(overlay, name, O_WRONLY);
    return fd >= 0 && write(fd, text, strlen(text)) > 0;
}

/* Every id stands for itself. An ordinary user may map only their own: user_namespaces(7). */
static bool map_ids(const struct overlay *overlay, struct error *err)
{
    static const char everyone[] = "0 0 4294967295";
    AUTO_FREE char *user = must_format("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *group = must_format("%u %u 1", getegid(), getegid());
    bool all_users = write_in_proc(overlay, "uid_map", everyone);
    bool all_groups = write_in_proc(overlay, "gid_map", everyone);
    return ((all_users || write_in_proc(overlay, "uid_map", user)) &&
            (all_groups || (write_in_proc(overlay, "setgroups", "deny") &&
                            write_in_proc(overlay, "gid_map", group)))) ||
           fail_errno(err, "user namespaces are refused their ids");
}

static bool set_up(struct overlay *overlay, struct error *err)
{
    if (!await_reply(overlay, err))
        return false;
    bool is_nested = overlay->state.in_user_namespace;
    if ((is_nested && !map_ids(overlay, err)) || !ask(overlay, MOUNT, err))
        return false;
    overlay->mount_namespace = open_in_proc(overlay, "ns/mnt", O_RDONLY);
    if (is_nested)
        overlay->user_namespace = open_in_proc(overlay, "ns/user", O_RDONLY);
    else
        overlay->root = open_in_proc(overlay, "root", O_PATH);
    return (overlay->mount_namespace >= 0 && MAX(overlay->user_namespace, overlay->root) >= 0) ||
           fail_errno(err, "opening a namespace");
}

struct overlay *overlay_new(const char *directory, const char *spared, struct error *err)
{
    AUTO_FREE char *real_directory = realpath(directory, NULL);
    int ends[2];
    if (!real_directory || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set_errno(err, "%s", real_directory ? "socketpair" : directory);
        return NULL;
    }
    struct overlay *overlay = must_alloc(1, sizeof *overlay);
    overlay->channel = ends[0];
    overlay->user_namespace = overlay->mount_namespace = overlay->root = -1;
    overlay->mounter = fork(); /* not _Fork(): the child allocates */
    if (overlay->mounter == 0)
        be_mounter(ends[1], real_directory, spared);
    cleanup_close(&ends[1]);
    if (overlay->mounter < 0 ? fail_errno(err, "fork") : set_up(overlay, err))
        return overlay;
    overlay_free(overlay);
    return NULL;
}

void overlay_free(struct overlay *overlay)
{
    if (!overlay)
        return;
    cleanup_close(&overlay->user_namespace);
    cleanup_close(&overlay->mount_namespace);
    cleanup_close(&overlay->root);
    shutdown(overlay->channel, SHUT_RDWR); /* another thread's child may hold a copy */
    close(overlay->channel);
    if (overlay->mounter > 0)
        TEMP_FAILURE_RETRY(waitpid(overlay->mounter, NULL, 0));
    free(overlay);
}

const char *overlay_covered(const struct overlay *overlay, size_t index)
{
    return overlay->state.covered[index];
}

const char *overlay_gap(const struct overlay *overlay)
{
    return overlay->state.error.text;
}

bool overlay_discard(struct overlay *overlay, bool keeps_process, struct error *err)
{
    return ask(overlay, keeps_process ? DISCARD_KEEPING_FIRST : DISCARD_ALL, err) ||
           fail_while(err, "discarding the program's files");
}

bool overlay_enter(const struct overlay *overlay)
{
    errno = EIO;
    if (!overlay->state.ok)
        return false;
    if (overlay->user_namespace >= 0)
        return setns(overlay->user_namespace, CLONE_NEWUSER) == 0 &&
               setns(overlay->mount_namespace, CLONE_NEWNS) == 0;
    /* setns() would let a program out of the chroot that racefuzz runs in. */
    return setns(overlay->mount_namespace, CLONE_NEWNS) == 0 && fchdir(overlay->root) == 0 &&
           chroot(".") == 0;
}
