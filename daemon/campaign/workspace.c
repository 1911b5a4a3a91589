#include "daemon/campaign/workspace.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/os.h"

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static void remove_entry(int parent, const char *name, bool unless_locked);

/* Never follows a link, and never crosses into another file system. */
static void remove_contents(int fd, bool unless_locked) // NOLINT(misc-no-recursion)
{
    DIR *directory = fdopendir(openat(fd, ".", DIRECTORY_FLAGS));
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_entry(fd, entry->d_name, unless_locked);
    closedir(directory);
}

static void remove_entry(int parent, const char *name,
                         bool unless_locked) // NOLINT(misc-no-recursion)
{
    struct stat outer, inner;
    if (unlinkat(parent, name, 0) == 0 || fstat(parent, &outer) < 0 ||
        fstatat(parent, name, &inner, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(inner.st_mode) ||
        inner.st_dev != outer.st_dev)
        return;
    if ((inner.st_mode & S_IRWXU) != S_IRWXU)
        fchmodat(parent, name, S_IRWXU, 0);
    AUTO_CLOSE int fd = openat(parent, name, DIRECTORY_FLAGS);
    if (fd < 0 || (unless_locked && flock(fd, LOCK_EX | LOCK_NB) < 0))
        return;
    remove_contents(fd, false);
    unlinkat(parent, name, AT_REMOVEDIR);
}

/* Locked, so that no other racefuzz sweeps away a workspace between its making and its locking. */
static int open_parent(const char *path, struct error *err)
{
    struct stat status;
    mkdir(path, S_IRWXU);
    AUTO_CLOSE int fd = open(path, DIRECTORY_FLAGS);
    if (fd < 0 || fstat(fd, &status) < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
        error_set_errno(err, "the scratch folder %s", path);
    else if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        error_set(err, "the scratch folder %s is not yours alone; remove it or set TMPDIR", path);
    else
        return TAKE_FD(fd);
    return -1;
}

static const char *find_variable(const string_list *variables, const char *prefix)
{
    VEC_EACH(variable, variables)
        if (strncmp(*variable, prefix, strlen(prefix)) == 0)
            return *variable;
    return NULL;
}

static void build_environment(struct workspace *workspace, const struct subject *subject)
{
    /* LeakSanitizer fails under a tracer. Later options win, so the user's own come first. */
    static const char sanitizer[] = "ASAN_OPTIONS=";
    const char *options = find_variable(&subject->environment, sanitizer);
    VEC_PUSH(&workspace->variables,
             must_format("%s:detect_leaks=0", options ? options : sanitizer));
    if (!find_variable(&subject->environment, "TMPDIR="))
        VEC_PUSH(&workspace->variables, must_format("TMPDIR=%s", workspace->scratch));
    VEC_EACH(variable, &subject->environment)
        if (*variable != options)
            VEC_PUSH(&workspace->envp, *variable);
    VEC_EACH(variable, &workspace->variables)
        VEC_PUSH(&workspace->envp, *variable);
    VEC_PUSH(&workspace->envp, NULL);
}

bool workspace_create(struct workspace *workspace, const struct subject *subject, struct error *err)
{
    const char *temporary = getenv("TMPDIR");
    AUTO_FREE char *parent = must_format(
        "%s/racefuzz-%u", temporary && *temporary == '/' ? temporary : "/tmp", geteuid());
    AUTO_CLOSE int parent_fd = open_parent(parent, err);
    if (parent_fd < 0)
        return false;
    remove_contents(parent_fd, true);
    AUTO_FREE char *path = must_format("%s/XXXXXX", parent);
    AUTO_CLOSE int fd = mkdtemp(path) ? open(path, DIRECTORY_FLAGS) : -1;
    bool made = fd >= 0 && flock(fd, LOCK_EX) == 0 && mkdirat(fd, "tmp", S_IRWXU) == 0;
    if (!made)
        error_set_errno(err, "making a folder in %s", parent);
    flock(parent_fd, LOCK_UN); /* a child forked meanwhile by another thread shares the lock */
    if (!made)
        return false;
    *workspace =
        (struct workspace){ .scratch = must_format("%s/tmp", path), .lock_fd = TAKE_FD(fd) };
    workspace->path = TAKE_PTR(path);
    build_environment(workspace, subject);
    return true;
}

void workspace_clear_scratch(const struct workspace *workspace)
{
    AUTO_CLOSE int fd = openat(workspace->lock_fd, "tmp", DIRECTORY_FLAGS);
    if (fd >= 0)
        remove_contents(fd, false);
    else
        mkdirat(workspace->lock_fd, "tmp", S_IRWXU);
}

void workspace_remove(struct workspace *workspace)
{
    if (!workspace->path)
        return;
    remove_contents(workspace->lock_fd, false);
    rmdir(workspace->path);
    close(workspace->lock_fd);
    free(workspace->path);
    free(workspace->scratch);
    string_list_free(&workspace->variables);
    VEC_FREE(&workspace->envp);
    *workspace = (struct workspace){ 0 };
}
