/* Foresees why execve(2) would fail. Its own errors mislead: a missing loader or interpreter is
 * "No such file or directory", and most of the rest are "Exec format error". */
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/binary/image_file.h"
#include "daemon/os.h"
#include "schedules/base/memory.h"

/* The kernel's limits; see "Interpreter scripts" in execve(2). */
enum { SCRIPT_LINE_MAX = 256, SCRIPT_DEPTH_MAX = 5 };

static bool check_executable(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno(err, "%s", path);
    if (S_ISDIR(status.st_mode))
        return fail(err, "%s is a directory", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, "%s is not a regular file", path);
    if (access(path, X_OK) < 0)
        return fail(err, "%s is not executable", path);
    return true;
}

static bool check_loader(const char *loader, struct error *err)
{
    if (!check_executable(loader, err))
        return false;
    struct image *image = image_open(loader, err);
    bool opened = image != NULL;
    image_close(image);
    return opened;
}

static bool check_image(const struct image *image, struct error *err)
{
    const char *path = image_path(image);
    const struct elf_file *file = image_file(image);
    const char *loader = elf_file_interpreter(file);
    bool has_entry = file->header->e_entry && elf_file_at(file, file->header->e_entry).len;
    if (!elf_file_segment(file, PT_INTERP) && !image_is_static_program(image) &&
        (!file->header->e_entry || elf_file_dynamic(file, DT_NEEDED)))
        return fail(err, "%s is a shared library, not a program", path);
    if (!has_entry)
        return fail(err, "%s has no code at its entry point", path);
    if (!loader && elf_file_segment(file, PT_INTERP))
        return fail(err, "%s is corrupt: the name of its loader is unreadable", path);
    if (loader && !check_loader(loader, err))
        return fail_while(err, "%s needs a loader that is missing or unusable", path);
    return true;
}

static bool check_elf(const char *path, struct error *err)
{
    struct image *image = image_open(path, err);
    bool usable = image && check_image(image, err);
    image_close(image);
    return usable;
}

static bool check_program(const char *path, unsigned depth, struct error *err)
{
    if (!check_executable(path, err))
        return false;
    char line[SCRIPT_LINE_MAX + 1] = { 0 };
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, line, SCRIPT_LINE_MAX) < 0)
        return fail_errno(err, "cannot read %s", path);
    if (line[0] != '#' || line[1] != '!')
        return check_elf(path, err);

    char *interpreter = line + 2 + strspn(line + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    if (!*interpreter)
        return fail(err, "%s names no interpreter after \"#!\"", path);
    if (strchr(interpreter, '\r'))
        return fail(err, "%s has DOS line endings, which break its \"#!\" line", path);
    if (depth == SCRIPT_DEPTH_MAX)
        return fail(err, "%s is reached through too many \"#!\" lines", path);
    if (check_program(interpreter, depth + 1, err))
        return true;
    return depth ? false : fail_while(err, "%s has an unusable interpreter", path);
}

bool image_check_program(const char *path, struct error *err)
{
    return check_program(path, 0, err);
}
