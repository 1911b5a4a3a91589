/* Emptying folders that a target has written in. Nothing here follows a link or crosses into
 * another file system, and what cannot be removed is left. */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* Calls `visit` with each name but "." and "..". Returns how many there were, or -1. */
int folder_each(int fd, void (*visit)(int fd, const char *name, void *context), void *context);
/* Removes a file, or a folder with all that is in it. `parent` is open, and not AT_FDCWD. */
void folder_remove(int parent, const char *name);
void folder_empty(int fd);
/* Like folder_empty(), but spares the folders directly in it that someone holds an flock() on. */
void folder_sweep(int fd);
/* Whether `path` is `folder` or lies below it. Both are absolute and free of links. */
bool folder_contains(const char *folder, const char *path);
