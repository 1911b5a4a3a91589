#include "daemon/trace/folder.h"

#include <dirent.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/os.h"

int folder_each(int fd, void (*visit)(int fd, const char *name, void *context), void *context)
{
    AUTO_CLOSE int own = openat(fd, ".", FOLDER_FLAGS);
    DIR *directory = own < 0 ? NULL : fdopendir(own);
    if (!directory)
        return -1;
    (void)TAKE_FD(own);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        count++;
        if (visit)
            visit(fd, entry->d_name, context);
    }
    closedir(directory);
    return count;
}

static void remove_entry(int parent, const char *name, void *unless_locked)
{
    struct stat outer, inner;
    if (unlinkat(parent, name, 0) == 0 || fstat(parent, &outer) < 0 ||
        fstatat(parent, name, &inner, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(inner.st_mode) ||
        inner.st_dev != outer.st_dev)
        return;
    if ((inner.st_mode & S_IRWXU) != S_IRWXU)
        fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
    AUTO_CLOSE int fd = openat(parent, name, FOLDER_FLAGS);
    if (fd < 0 || (*(bool *)unless_locked && flock(fd, LOCK_EX | LOCK_NB) < 0))
        return;
    folder_empty(fd);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void folder_remove(int parent, const char *name)
{
    remove_entry(parent, name, &(bool){ false });
}

void folder_empty(int fd)
{
    folder_each(fd, remove_entry, &(bool){ false });
}

void folder_sweep(int fd)
{
    folder_each(fd, remove_entry, &(bool){ true });
}

bool folder_contains(const char *folder, const char *path)
{
    size_t len = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(folder, path, len) == 0 && (path[len] == '/' || !path[len]);
}
