#include "daemon/report/project.h"

#include <limits.h>
#include <unistd.h>

char *project_root(void)
{
    AUTO_FREE char *here = getcwd(NULL, 0) ?: must_strdup("/");
    AUTO_FREE char *folder = must_strdup(here);
    for (char *end = folder + strlen(folder); end && end > folder; end = strrchr(folder, '/')) {
        *end = '\0';
        AUTO_FREE char *git = must_format("%s/.git", folder);
        if (access(git, F_OK) == 0)
            return TAKE_PTR(folder);
    }
    return TAKE_PTR(here);
}

const char *project_inside(const char *root, const char *path)
{
    size_t len = root[1] ? strlen(root) : 0;
    return strncmp(path, root, len) == 0 && path[len] == '/' ? path + len + 1 : NULL;
}

char *project_stated_path(const struct target *target, const struct frame *frame)
{
    if (frame->file[0] == '/' || !target->directory)
        return must_strdup(frame->file);
    return must_format("%s/%s", target->directory, frame->file);
}

char *project_find(const char *root, const struct target *target, const struct frame *frame)
{
    AUTO_FREE char *stated = project_stated_path(target, frame);
    if (strlen(stated) >= PATH_MAX)
        return NULL;
    AUTO_FREE char *real = realpath(stated, NULL);
    for (const char *end = strchr(stated, '/'); !real && !frame->runtime && end;
         end = strchr(end + 1, '/')) {
        AUTO_FREE char *moved = must_format("%s%s", root, end);
        real = realpath(moved, NULL);
    }
    return real ? must_strdup(project_inside(root, real)) : NULL;
}
