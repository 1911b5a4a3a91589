#include "daemon/cli/json_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/os.h"
#include "schedules/json_field.h"

#define WRITE_FLAGS (O_WRONLY | O_NOCTTY | O_CLOEXEC)

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_named_by(const struct stat *file, const char *path)
{
    struct stat other;
    return path && stat(path, &other) == 0 && same_file(file, &other);
}

static bool check_spares_inputs(int fd, const struct options *options, struct error *err)
{
    static const char *const corpus_files[] = { "", "-journal", "-wal", "-shm" };
    struct stat file;
    if (fstat(fd, &file) < 0 || !S_ISREG(file.st_mode))
        return true;
    for (size_t i = 0; i < COUNT_OF(corpus_files); i++) {
        AUTO_FREE char *path = must_format("%s%s", options->corpus, corpus_files[i]);
        if (is_named_by(&file, path))
            return fail(err, "--json %s would overwrite the corpus", options->json);
    }
    if (is_named_by(&file, options->stdin_path))
        return fail(err, "--json %s would overwrite the --stdin file", options->json);
    if (options->program && is_named_by(&file, options->program[0]))
        return fail(err, "--json %s would overwrite the program", options->json);
    return true;
}

/* The trial file also shows whether a corpus that does not exist yet goes by the same name. */
static bool try_creating(const struct options *options, struct error *err)
{
    AUTO_CLOSE int fd = open(options->json, WRITE_FLAGS | O_CREAT | O_EXCL, 0666);
    if (fd < 0 && errno == EEXIST)
        return fail(err, "--json %s is a link to a missing file", options->json);
    if (fd < 0)
        return fail_errno(err, "--json: cannot write %s", options->json);
    bool spared = check_spares_inputs(fd, options, err);
    unlink(options->json);
    return spared;
}

bool json_file_open(struct json_file *file, const struct options *options, struct error *err)
{
    *file = (struct json_file){ .path = options->json, .fd = -1 };
    if (!file->path)
        return true;
    file->is_stdout = strcmp(file->path, "-") == 0;
    if (file->is_stdout)
        return true;
    AUTO_CLOSE int fd = open(file->path, WRITE_FLAGS);
    if (fd < 0 && errno == ENOENT)
        return try_creating(options, err);
    if (fd < 0)
        return fail_errno(err, "--json: cannot write %s", file->path);
    if (!check_spares_inputs(fd, options, err))
        return false;
    struct stat output;
    file->is_stdout = fstat(STDOUT_FILENO, &output) == 0 && is_named_by(&output, file->path) &&
                      !is_named_by(&output, "/dev/null");
    file->fd = TAKE_FD(fd);
    return true;
}

static bool write_all(int fd, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, text, left));
        if (written < 0)
            return false;
        text += written;
        left -= written;
    }
    return true;
}

bool json_file_write(struct json_file *file, const json_t *json, struct error *err)
{
    if (!file->path)
        return true;
    AUTO_FREE char *dump = json_dumps(json, JSON_DUMP_FLAGS | JSON_INDENT(2));
    if (!dump)
        return fail(err, "--json: the result cannot be put as JSON");
    AUTO_FREE char *text = must_format("%s\n", dump);
    if (file->is_stdout)
        return write_all(STDOUT_FILENO, text) || errno == EPIPE ||
               fail_errno(err, "cannot write to standard output");

    /* Opened again by name: the file may have been replaced during the search. */
    AUTO_CLOSE int fd = -1;
    struct stat status;
    if (file->fd >= 0 && fstat(file->fd, &status) == 0 && !S_ISREG(status.st_mode))
        fd = TAKE_FD(file->fd);
    else
        fd = open(file->path, WRITE_FLAGS | O_CREAT | O_TRUNC, 0666);
    if (fd < 0 || !write_all(fd, text) || close(TAKE_FD(fd)) < 0)
        return fail_errno(err, "--json: cannot write %s", file->path);
    return true;
}

void json_file_close(struct json_file *file)
{
    if (file->path)
        cleanup_close(&file->fd);
    file->fd = -1;
}
