/* The project that racefuzz is used in: the Git work tree around the current directory, or else
 * that directory. A finding may name its files as another machine or a container had them. */
#pragma once

#include "schedules/finding.h"

/* A real path, for free(). */
char *project_root(void);
/* Where the project at `root` has the source file of `frame`, as a path from `root`, for free(); or
 * NULL. A file that is not where the frame says is looked for by the longest end of its path. */
char *project_find(const char *root, const struct target *target, const struct frame *frame);
/* The end of `path` that is inside `root`, or NULL. */
const char *project_inside(const char *root, const char *path);
/* The absolute path that the frame gives its file, for free(). */
char *project_stated_path(const struct target *target, const struct frame *frame);
