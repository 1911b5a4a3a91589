#include "daemon/campaign/workspace.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "daemon/os.h"
#include "daemon/trace/folder.h"

/* Locked, so that no other racefuzz sweeps away a workspace between its making and its locking. */
static int open_parent(const char *path, struct error *err)
{
    struct stat status;
    mkdir(path, S_IRWXU);
    AUTO_CLOSE int fd = open(path, FOLDER_FLAGS);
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
    const char *temporary = os_temporary_folder();
    /* The agent compares it with names that the kernel has resolved. */
    AUTO_FREE char *resolved = realpath(temporary, NULL);
    AUTO_FREE char *parent = must_format("%s/racefuzz-%u", resolved ?: temporary, geteuid());
    AUTO_CLOSE int parent_fd = open_parent(parent, err);
    if (parent_fd < 0)
        return false;
    folder_sweep(parent_fd);
    AUTO_FREE char *path = must_format("%s/XXXXXX", parent);
    AUTO_CLOSE int fd = mkdtemp(path) ? open(path, FOLDER_FLAGS) : -1;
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
    const char *refusal = getenv("RACEFUZZ_NO_OVERLAY");
    if (refusal && *refusal)
        error_set(&workspace->why_no_overlay, "RACEFUZZ_NO_OVERLAY is set");
    /* Nothing could stop --setup before its first write. */
    if (subject->target->setup || atomic_load(subject->writes_files))
        workspace_isolate(workspace, subject);
    return true;
}

void workspace_isolate(struct workspace *workspace, const struct subject *subject)
{
    if (workspace->overlay || *workspace->why_no_overlay.text)
        return;
    workspace->overlay =
        overlay_new(subject->target->directory, workspace->path, &workspace->why_no_overlay);
}

static void name_real_folder(char name[RF_COVERED_PATH], const char *folder)
{
    AUTO_FREE char *resolved = realpath(folder, NULL);
    (void)snprintf(name, RF_COVERED_PATH, "%s", resolved ?: folder);
}

void workspace_describe(const struct workspace *workspace, const struct subject *subject,
                        struct rf_shared *shared)
{
    (void)snprintf(shared->setting.scratch_path, sizeof shared->setting.scratch_path, "%s",
                   workspace->scratch);
    if (workspace->overlay) {
        shared->files.overlay = RF_OVERLAY_IN_USE;
        for (size_t i = 0; i < RF_MAX_COVERED; i++)
            (void)snprintf(shared->files.covered[i], RF_COVERED_PATH, "%s",
                           overlay_covered(workspace->overlay, i));
    } else if (!*workspace->why_no_overlay.text) {
        shared->files.overlay = RF_OVERLAY_ON_DEMAND;
        name_real_folder(shared->files.covered[0], OVERLAY_TMP);
        name_real_folder(shared->files.covered[1], subject->target->directory);
    }
}

char *workspace_explain_sharing(const struct workspace *workspace)
{
    const char *why =
        workspace->overlay ? overlay_gap(workspace->overlay) : workspace->why_no_overlay.text;
    if (*why)
        return must_format("the program changes real files (%s), so one worker runs it", why);
    return must_strdup("the program changes files outside its working directory, /tmp and "
                       "$TMPDIR, or binds an abstract socket, so one worker runs it");
}

static void empty_scratch(const struct workspace *workspace)
{
    AUTO_CLOSE int fd = openat(workspace->lock_fd, "tmp", FOLDER_FLAGS);
    if (fd >= 0)
        folder_empty(fd);
    else
        mkdirat(workspace->lock_fd, "tmp", S_IRWXU);
}

void workspace_clear_scratch(const struct workspace *workspace)
{
    /* A failure stays with the overlay, which then lets no process in. */
    struct error ignored;
    (void)!workspace_restore(workspace, true, true, &ignored);
}

bool workspace_restore(const struct workspace *workspace, bool was_written, bool keeps_process,
                       struct error *err)
{
    if (was_written)
        empty_scratch(workspace);
    return !workspace->overlay || (keeps_process && !was_written) ||
           overlay_discard(workspace->overlay, keeps_process, err);
}

void workspace_remove(struct workspace *workspace)
{
    if (!workspace->path)
        return;
    overlay_free(workspace->overlay);
    folder_empty(workspace->lock_fd);
    rmdir(workspace->path);
    close(workspace->lock_fd);
    free(workspace->path);
    free(workspace->scratch);
    string_list_free(&workspace->variables);
    VEC_FREE(&workspace->envp);
    *workspace = (struct workspace){ 0 };
}
