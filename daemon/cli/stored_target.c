#include "daemon/cli/stored_target.h"

#include <unistd.h>

#include "daemon/binary/image.h"
#include "daemon/cli/program.h"

/* A file that is gone from under the stored directory may be under ours: a checkout that has moved,
 * or is on another machine. NULL if it is not. */
static char *find_in_current_directory(const char *path, const char *stored_directory)
{
    size_t len = strlen(stored_directory);
    if (!path || access(path, F_OK) == 0 || strncmp(path, stored_directory, len) != 0 ||
        path[len] != '/')
        return NULL;
    AUTO_FREE char *relative = must_format(".%s", path + len);
    return access(relative, F_OK) == 0 ? TAKE_PTR(relative) : NULL;
}

static bool locate_program(struct target *target, char *const *moved, struct error *err)
{
    AUTO_FREE char *here =
        moved ? NULL : find_in_current_directory(target->path, target->directory);
    char *const found[] = { here, NULL };
    if (here)
        moved = found;
    if (!moved && access(target->path, F_OK) < 0)
        return fail(err, "%s is gone; say where it is now with '-- PROGRAM'", target->path);
    if (!moved)
        return image_check_program(target->path, err);
    if (!program_set_path(target, moved[0], err))
        return false;
    /* New arguments are meant from here; stored ones from the stored directory. */
    if (moved[1] || target->argv.len == 0) {
        program_set_arguments(target, moved);
        return program_use_current_directory(target, err);
    }
    free(target->argv.items[0]);
    target->argv.items[0] = must_strdup(target->path);
    return !here || program_use_current_directory(target, err);
}

/* A schedule may count arrivals inside getenv(), so a variable keeps its place. The values of those
 * stored only by name come from our own environment. */
static void override_variable(struct target *target, const char *variable)
{
    size_t name_len = strcspn(variable, "=");
    VEC_EACH(name, &target->env_names)
        if (strlen(*name) == name_len && strncmp(*name, variable, name_len) == 0 &&
            setenv(*name, variable + name_len + 1, true) == 0)
            return;
    program_set_variable(target, variable);
}

bool stored_target_adapt(struct target *target, const struct target *stored, char *const *moved,
                         const struct options *options, struct error *err)
{
    target_copy(target, stored);
    if (!locate_program(target, moved, err))
        return false;
    if (access(target->directory, X_OK) < 0 && !program_use_current_directory(target, err))
        return false;
    AUTO_FREE char *input_here = find_in_current_directory(stored->stdin_path, stored->directory);
    const char *input = options->stdin_path ?: input_here ?: stored->stdin_path;
    if (input && !program_set_stdin(target, input, err))
        return false;
    VEC_EACH(variable, &options->env)
        override_variable(target, *variable);
    return true;
}
