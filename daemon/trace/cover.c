#include "daemon/trace/cover.h"

#include <mntent.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/os.h"
#include "daemon/trace/folder.h"
#include "schedules/base/memory.h"

#define OVERFLOW_ID 65534

/* An overlay would hide such a mount, if the kernel allowed it at all. */
static bool check_no_mounts_below(const struct cover *cover, struct error *err)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return fail_errno(err, "/proc/self/mounts");
    bool is_clear = true;
    for (const struct mntent *mount; is_clear && (mount = getmntent(mounts));)
        if (folder_contains(cover->path, mount->mnt_dir) &&
            strcmp(cover->path, mount->mnt_dir) != 0 &&
            !folder_contains(cover->setting->spared, mount->mnt_dir))
            is_clear = fail(err, "%s is mounted below it", mount->mnt_dir);
    endmntent(mounts);
    return is_clear;
}

/* Makes `upper` stand for the real folder `lower`, granting the user no more than that does. */
static bool imitate(const struct cover *cover, const char *lower, const char *upper)
{
    struct stat status;
    if (fstatat(cover->lower_fd, lower, &status, 0) < 0 || mkdir(upper, S_IRWXU) < 0)
        return false;
    mode_t mode = status.st_mode & ALLPERMS;
    bool has_same_owner =
        chown(upper, status.st_uid, status.st_gid) == 0 || status.st_uid == geteuid();
    if (!has_same_owner) {
        bool is_writable = faccessat(cover->lower_fd, lower, W_OK, AT_EACCESS) == 0;
        mode = is_writable ? mode | S_IRWXU : mode & ~(mode_t)S_IWUSR;
    }
    return chmod(upper, mode) == 0 &&
           utimensat(AT_FDCWD, upper, (struct timespec[]){ status.st_atim, status.st_mtim }, 0) ==
               0;
}

/* The kernel cannot copy up another user's folder, so those on the way to the working directory are
 * made in advance. */
static bool imitate_parents(const struct cover *cover, const char *upper)
{
    const struct cover_setting *setting = cover->setting;
    if (setting->is_trusted || !folder_contains(cover->path, setting->directory))
        return true;
    const char *below = setting->directory + strlen(cover->path);
    const char *made = below;
    for (const char *end = below; *end;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *folder = must_format(".%.*s", (int)(end - below), below);
        struct stat status;
        if (fstatat(cover->lower_fd, folder, &status, 0) < 0)
            return false;
        /* Ids that are not mapped read as this one, so whoever has it cannot tell their own. */
        bool may_be_foreign = status.st_uid != geteuid() || status.st_gid != getegid() ||
                              status.st_uid == OVERFLOW_ID;
        while (made < end && may_be_foreign) {
            made = strchrnul(made + 1, '/');
            AUTO_FREE char *lower = must_format(".%.*s", (int)(made - below), below);
            AUTO_FREE char *copy = must_format("%s/%s", upper, lower);
            if (!imitate(cover, lower, copy))
                return false;
        }
    }
    return true;
}

static bool uncover_spared(const struct cover *cover, struct error *err)
{
    const struct cover_setting *setting = cover->setting;
    AUTO_FREE char *source = must_format("/proc/self/fd/%d", setting->spared_fd);
    return !folder_contains(cover->path, setting->spared) ||
           mount(source, setting->spared, NULL, MS_BIND, NULL) == 0 ||
           fail_errno(err, "mounting %s", setting->spared);
}

static bool push_layer(struct cover *cover, struct error *err)
{
    struct layer *layer = &cover->layers[cover->depth];
    (void)snprintf(layer->name, sizeof layer->name, "%lu", cover->setting->layers_made++);
    AUTO_FREE char *upper = must_format("%s/upper", layer->name);
    AUTO_FREE char *work = must_format("%s/work", layer->name);
    if (mkdir(layer->name, S_IRWXU) < 0 || mkdir(work, S_IRWXU) < 0 ||
        !imitate(cover, ".", upper) || !imitate_parents(cover, upper))
        return fail_errno(err, "making an overlay's folders");
    /* With xino or an index, each mount would write a line to the kernel's log. */
    AUTO_FREE char *options = must_format(
        "lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s,xino=off,index=off,%s", cover->lower_fd,
        upper, work, cover->setting->is_trusted ? "redirect_dir=on" : "userxattr");
    if (mount("racefuzz", cover->path, "overlay", 0, options) < 0)
        return fail_errno(err, "mounting an overlay");
    struct stat status;
    layer->upper_fd = open(upper, FOLDER_FLAGS);
    layer->merged_fd = open(cover->path, FOLDER_FLAGS);
    if (layer->upper_fd < 0 || layer->merged_fd < 0 || fstat(layer->upper_fd, &status) < 0) {
        error_set_errno(err, "opening an overlay");
    } else if (uncover_spared(cover, err)) {
        layer->mode = status.st_mode;
        cover->depth++;
        return true;
    }
    umount2(cover->path, MNT_DETACH);
    return false;
}

static bool pop_layer(struct cover *cover, struct error *err)
{
    const struct layer *layer = &cover->layers[--cover->depth];
    close(layer->upper_fd);
    close(layer->merged_fd);
    if (umount2(cover->path, MNT_DETACH) < 0)
        return fail_errno(err, "unmounting an overlay");
    AUTO_CLOSE int layers = open(".", FOLDER_FLAGS);
    folder_remove(layers, layer->name);
    return true;
}

static void remove_if_added(int upper_fd, const char *name, void *context)
{
    (void)upper_fd;
    const struct cover *cover = context;
    struct stat status;
    if (fstatat(cover->lower_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        folder_remove(cover->layers[cover->depth - 1].merged_fd, name);
}

/* True if that leaves the top layer as good as new. */
static bool undo_additions(struct cover *cover)
{
    const struct layer *layer = &cover->layers[cover->depth - 1];
    struct stat status;
    return fstat(layer->upper_fd, &status) == 0 && status.st_mode == layer->mode &&
           (folder_each(layer->upper_fd, remove_if_added, cover) == 0 ||
            folder_each(layer->upper_fd, NULL, NULL) == 0);
}

bool cover_mount(struct cover *cover, const char *path, struct cover_setting *setting,
                 struct error *err)
{
    *cover = (struct cover){ .setting = setting, .path = path };
    struct stat status;
    struct statvfs volume;
    AUTO_CLOSE int fd = open(path, FOLDER_FLAGS);
    if (fd < 0 || fstat(fd, &status) < 0 || fstatvfs(fd, &volume) < 0)
        return fail_errno(err, "opening it");
    if (volume.f_flag & ST_RDONLY)
        return fail(err, "it is read-only");
    if (!setting->is_trusted && (status.st_mode & S_ISGID) && status.st_gid != getegid())
        return fail(err, "its files belong to a group that is not your primary one");
    cover->lower_fd = TAKE_FD(fd);
    return check_no_mounts_below(cover, err) && push_layer(cover, err);
}

bool cover_discard(struct cover *cover, bool keeps_first, struct error *err)
{
    if ((keeps_first || cover->depth == 1) && undo_additions(cover))
        return true;
    while (cover->depth > keeps_first)
        if (!pop_layer(cover, err))
            return false;
    return push_layer(cover, err);
}
