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

static bool is_named_at(struct debuginfo *info, uint64_t offset, const char *file)
{
    struct dwarf_registers registers = { 0 };
    registers.value[COUNT_OF(registers.value) - 1] = offset;
    AUTO(call_stack_free) call_stack stack = { 0 };
    debuginfo_unwind(info, &registers, &(struct memory_reader){ NULL, read_nothing }, &stack);
    VEC_EACH(frame, &stack)
        if (frame->file && strcmp(frame->file, file) == 0)
            return true;
    return false;
}

/* The build must be the finding's too, or any program on this machine would do. */
static bool is_named_by_program(const struct finding *finding, const struct frame *frame)
{
    struct stat status;
    struct error ignored;
    const char *path = finding->target.path;
    if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    struct image *image = image_open(path, &ignored);
    if (!image)
        return false;
    bool is_same_build = false;
    VEC_EACH(module, &finding->schedule.modules)
        is_same_build |= strcmp(module->identity, image_identity(image)) == 0;
    struct debuginfo *info = debuginfo_new();
    debuginfo_add_module(info, image, 0);
    /* A caller's offset is just past its call. */
    bool is_named = is_same_build && (is_named_at(info, frame->offset, frame->file) ||
                                      is_named_at(info, frame->offset - 1, frame->file));
    debuginfo_free(info);
    image_close(image);
    return is_named;
}

char *source_access_path(const struct finding *finding, const struct frame *frame)
{
    AUTO_FREE char *stated = project_stated_path(&finding->target, frame);
    if (finding->is_firsthand && access(stated, F_OK) == 0)
        return TAKE_PTR(stated);
    AUTO_FREE char *root = project_root();
    AUTO_FREE char *inside = project_find(root, &finding->target, frame);
    if (inside && is_source_code(inside) && is_one_project(root))
        return must_format("%s/%s", root, inside);
    /* A relative name would be the finding's to aim, by its directory. */
    return frame->file[0] == '/' && is_named_by_program(finding, frame) ? TAKE_PTR(stated) : NULL;
}
