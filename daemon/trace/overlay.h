/* A private view of the working directory and /tmp, whose changes are kept in memory and thrown
 * away. It is a mount namespace, inside a user namespace unless racefuzz may mount without one. A
 * child process makes and changes the mounts, since a program with threads cannot enter either.
 * That process ends with racefuzz, and the kernel then frees everything. */
#pragma once

#include <stddef.h>

#include "schedules/base/error.h"

struct overlay;

#define OVERLAY_TMP "/tmp"

/* Covers as much as it can, and fails if that is nothing. `spared` is a folder that stays the real
 * one, and in which an empty folder is made. Its path is absolute and free of links. */
MUST_USE struct overlay *overlay_new(const char *directory, const char *spared, struct error *err);
void overlay_free(struct overlay *overlay);

/* A covered folder, or "". `index` is below RF_MAX_COVERED. */
const char *overlay_covered(const struct overlay *overlay, size_t index);
/* Why one of the two folders is not covered, or "". */
const char *overlay_gap(const struct overlay *overlay);

/* Throws the changes away. Set `keeps_process` if a process that was started after the last call
 * without it is to go on; that process must then enter its working directory again. After one
 * failure, every call and overlay_enter() fail. */
MUST_USE bool overlay_discard(struct overlay *overlay, bool keeps_process, struct error *err);

/* For a child between fork and exec. Async-signal-safe. False with errno set. */
MUST_USE bool overlay_enter(const struct overlay *overlay);
