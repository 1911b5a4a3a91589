#include "daemon/report/source_access.h"

#include <sys/stat.h>

#include "daemon/binary/debuginfo.h"
#include "daemon/report/project.h"

static bool is_source_code(const char *path)
{
    static const char *const endings[] = { "c",   "h",   "cc",  "cpp", "cxx", "c++", "hh",    "hpp",
                                           "hxx", "inl", "ipp", "tcc", "inc", "rs",  "go",    "s",
                                           "zig", "d",   "f",   "f90", "adb", "cu",  "swift", "m" };
    const char *dot = strrchr(basename(path), '.');
    for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
        if (strcasecmp(dot + 1, endings[i]) == 0)
            return true;
    return false;
}

/* A home directory, or one above it, holds many projects. */
static bool is_one_project(const char *root)
{
    AUTO_FREE char *home = realpath(getenv("HOME") ?: "/", NULL);
    return root[1] && !(home && (strcmp(root, home) == 0 || project_inside(root, home)));
}

static bool read_nothing(void *context, remote_addr from, void *to, size_t len)
{
    (void)context, (void)from, (void)to, (void)len;
    return false;
}

static bool is_found_at(struct debuginfo *info, uint64_t offset, const struct frame *stated)
{
    struct dwarf_registers registers = { 0 };
    registers.value[COUNT_OF(registers.value) - 1] = offset;
    AUTO(call_stack_free) call_stack stack = { 0 };
    debuginfo_unwind(info, &registers, &(struct memory_reader){ NULL, read_nothing }, &stack);
    VEC_EACH(frame, &stack)
        if (frame->line == stated->line && strcmp(frame->file ?: "", stated->file) == 0 &&
            strcmp(frame->function ?: "", stated->function ?: "") == 0)
            return true;
    return false;
}

/* Whoever knows the function and line at each of these addresses has this very build. */
static bool are_frames_of(const char *program, const struct frame *const *frames, size_t count)
{
    struct stat status;
    struct error ignored;
    if (!program || stat(program, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    struct image *image = image_open(program, &ignored);
    if (!image)
        return false;
    struct debuginfo *info = debuginfo_new();
    debuginfo_add_module(info, image, 0);
    size_t known = 0;
    /* A caller's offset is just past its call. */
    while (known < count && (is_found_at(info, frames[known]->offset, frames[known]) ||
                             is_found_at(info, frames[known]->offset - 1, frames[known])))
        known++;
    debuginfo_free(info);
    image_close(image);
    return known == count;
}

char *source_access_path(const struct finding *finding, const struct frame *const *frames,
                         size_t count)
{
    const struct target *target = &finding->target;
    AUTO_FREE char *stated = project_stated_path(target, frames[0]);
    if (finding->is_firsthand && access(stated, F_OK) == 0)
        return TAKE_PTR(stated);
    AUTO_FREE char *root = project_root();
    AUTO_FREE char *inside = project_find(root, target, frames[0]);
    if (inside && is_source_code(inside) && is_one_project(root))
        return must_format("%s/%s", root, inside);
    /* A relative name would be the finding's to aim, by its directory. */
    bool is_vouched_for = frames[0]->file[0] == '/' && are_frames_of(target->path, frames, count);
    return is_vouched_for ? TAKE_PTR(stated) : NULL;
}
