#include "daemon/cli/program.h"

#include <sys/stat.h>

#include "daemon/binary/image.h"
#include "daemon/os.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

static void replace(char **owner, char *text)
{
    free(*owner);
    *owner = text;
}

static char *current_directory(struct error *err)
{
    char *directory = getcwd(NULL, 0);
    if (!directory)
        error_set_errno(err, "cannot find the current directory");
    return directory;
}

/* Links are left alone: a program may choose what to do by the name that it was called by. */
static bool set_absolute(char **owner, const char *path, struct error *err)
{
    if (path[0] == '/') {
        replace(owner, must_strdup(path));
        return true;
    }
    AUTO_FREE char *directory = current_directory(err);
    if (!directory)
        return false;
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    replace(owner, must_format("%s/%s", directory[1] ? directory : "", path));
    return true;
}

static bool is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* The first executable match; else the first match, so that the error can say what is wrong. */
static char *search_path(const char *name)
{
    AUTO_FREE char *directories = must_strdup(getenv("PATH") ?: DEFAULT_PATH);
    AUTO_FREE char *not_executable = NULL;
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *path = must_format("%s/%s", *directory ? directory : ".", name);
        if (!is_regular_file(path))
            continue;
        if (access(path, X_OK) == 0)
            return TAKE_PTR(path);
        if (!not_executable)
            not_executable = TAKE_PTR(path);
    }
    return TAKE_PTR(not_executable);
}

bool program_set_path(struct target *target, const char *name, struct error *err)
{
    if (!*name)
        return fail(err, "the program's name is empty");
    AUTO_FREE char *path = strchr(name, '/') ? must_strdup(name) : search_path(name);
    if (!path && is_regular_file(name))
        return fail(err, "%s: not found on PATH; did you mean ./%s?", name, name);
    if (!path)
        return fail(err, "%.200s: not found on PATH", name);
    return image_check_program(path, err) && set_absolute(&target->path, path, err);
}

void program_set_arguments(struct target *target, char *const *words)
{
    string_list_free(&target->argv);
    for (; *words; words++)
        VEC_PUSH(&target->argv, must_strdup(*words));
}

bool program_use_current_directory(struct target *target, struct error *err)
{
    replace(&target->directory, current_directory(err));
    return target->directory != NULL;
}

bool program_set_stdin(struct target *target, const char *path, struct error *err)
{
    struct stat file, null;
    if (strcmp(path, "-") == 0)
        return fail(err, "--stdin: every run reads its input again, so save it to a file first");
    if (stat(path, &file) < 0)
        return fail_errno(err, "--stdin: cannot read %s", path);
    if (S_ISCHR(file.st_mode) && stat("/dev/null", &null) == 0 && file.st_rdev == null.st_rdev) {
        replace(&target->stdin_path, NULL);
        return true;
    }
    if (!S_ISREG(file.st_mode))
        return fail(err, "--stdin: %s is not a regular file that every run can read from the start",
                    path);
    /* Resolved, because /dev/stdin and /dev/fd/N mean something else in another process. */
    AUTO_FREE char *resolved = realpath(path, NULL);
    if (!resolved || access(resolved, R_OK) < 0)
        return fail_errno(err, "--stdin: cannot read %s", path);
    replace(&target->stdin_path, TAKE_PTR(resolved));
    return true;
}

void program_set_variable(struct target *target, const char *variable)
{
    size_t name_len = strcspn(variable, "=");
    VEC_EACH(stored, &target->env) {
        if (strncmp(*stored, variable, name_len + 1) == 0) {
            replace(stored, must_strdup(variable));
            return;
        }
    }
    VEC_PUSH(&target->env, must_strdup(variable));
}

bool program_from_options(struct target *target, const struct options *options, struct error *err)
{
    if (!program_set_path(target, options->program[0], err) ||
        !program_use_current_directory(target, err) ||
        (options->stdin_path && !program_set_stdin(target, options->stdin_path, err)))
        return false;
    program_set_arguments(target, options->program);
    VEC_EACH(variable, &options->env)
        program_set_variable(target, *variable);
    target_capture_env(target, environ);
    target->setup = must_strdup(options->setup);
    target->check = must_strdup(options->check);
    target->client = must_strdup(options->client);
    target->only = must_strdup(options->only);
    target->network_host = options->network != NULL;
    target->fail_on = must_strdup(options->fail_on);
    memcpy(target->ok_exit, options->ok_exit.listed, sizeof target->ok_exit);
    if (!options->ok_exit.given)
        target->ok_exit[0] = true;
    target->timeout_ns = options->timeout_ns;
    target->max_stall_ns = options->max_stall_ns;
    target->cpus = options->cpus;
    return true;
}
