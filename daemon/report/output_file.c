#include "daemon/report/output_file.h"

#include <fcntl.h>

#include "daemon/os.h"
#include "schedules/json_field.h"

#define WRITE_FLAGS (O_WRONLY | O_NOCTTY | O_CLOEXEC)
#define PRIVATE_MODE 0600

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_named_by(const struct stat *file, const char *path)
{
    struct stat other;
    return path && stat(path, &other) == 0 && same_file(file, &other);
}

static bool cannot_write(const struct output_file *file, struct error *err)
{
    if (file->is_stdout)
        return fail_errno(err, "cannot write to standard output");
    return fail_errno(err, "--%s: cannot write %s", file->option, file->path);
}

bool output_file_open(struct output_file *file, struct error *err)
{
    struct stat output = { 0 };
    fstat(STDOUT_FILENO, &output);
    if (strcmp(file->path, "-") == 0) {
        file->is_stdout = true;
        file->status = output;
        return true;
    }
    AUTO_CLOSE int fd = open(file->path, WRITE_FLAGS);
    if (fd < 0 && errno == ENOENT) {
        fd = open(file->path, WRITE_FLAGS | O_CREAT | O_EXCL, PRIVATE_MODE);
        file->is_trial = fd >= 0;
        if (fd < 0 && errno == EEXIST)
            return fail(err, "--%s %s is a link to a missing file", file->option, file->path);
    }
    if (fd < 0 || fstat(fd, &file->status) < 0)
        return cannot_write(file, err);
    file->is_stdout = same_file(&file->status, &output) && !is_named_by(&output, "/dev/null");
    if (!S_ISREG(file->status.st_mode))
        file->fd = TAKE_FD(fd);
    return true;
}

void output_file_end_trial(struct output_file *file)
{
    if (!file->is_trial)
        return;
    unlink(file->path);
    file->is_trial = false;
    file->status = (struct stat){ 0 }; /* the next new file may get the same inode */
}

bool output_file_overwrites(const struct output_file *file, const char *path)
{
    return S_ISREG(file->status.st_mode) && is_named_by(&file->status, path);
}

bool output_file_collides(const struct output_file *file, const struct output_file *other)
{
    return file->path && other->path && same_file(&file->status, &other->status) &&
           !is_named_by(&file->status, "/dev/null");
}

static int open_for_result(struct output_file *file)
{
    if (file->is_stdout)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (file->fd >= 0)
        return TAKE_FD(file->fd);
    /* Opened again by name: the file may have been replaced during the search. */
    AUTO_CLOSE int fd =
        open(file->path, WRITE_FLAGS | O_CREAT | O_TRUNC, file->is_private ? PRIVATE_MODE : 0666);
    if (fd >= 0 && file->is_private)
        fchmod(fd, PRIVATE_MODE); /* of an older file; some file systems have no modes */
    return TAKE_FD(fd);
}

FILE *output_file_begin(struct output_file *file, struct error *err)
{
    int fd = open_for_result(file);
    file->stream = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file->stream) {
        cleanup_close(&fd);
        cannot_write(file, err);
    }
    return file->stream;
}

bool output_file_finish(struct output_file *file, struct error *err)
{
    /* stdio drops what it could not write, and keeps no cause. So that errno has the cause, a
     * stream that has failed is given one more byte to fail on. */
    bool failed = ferror(file->stream);
    errno = EIO;
    if (failed)
        fputc('\n', file->stream);
    failed |= fclose(TAKE_PTR(file->stream)) == EOF;
    return !failed || (file->is_stdout && errno == EPIPE) || cannot_write(file, err);
}

bool json_file_write(struct output_file *file, const json_t *json, struct error *err)
{
    return OUTPUT_FILE_WRITE(file, err, json_print, json);
}

void output_file_close(struct output_file *file)
{
    output_file_end_trial(file);
    if (file->stream)
        fclose(TAKE_PTR(file->stream));
    cleanup_close(&file->fd);
    file->fd = -1;
}
