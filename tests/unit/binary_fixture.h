/* Builds real programs from the sources in fixtures/, in a temporary folder that is the working
 * directory of the tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/binary/image.h"
#include "schedules/base/memory.h"

#undef fail /* cmocka has one too */
#include <cmocka.h>

#define FIXTURES TEST_SOURCE_DIR "/unit/fixtures"

static inline bool shell_succeeds(const char *command)
{
    return system(command) == 0; /* NOLINT(cert-env33-c): the commands are the tests' own */
}

/* $FIXTURES is set. */
static inline void must_run(const char *command)
{
    if (!shell_succeeds(command))
        fail_msg("failed: %s", command);
}

static inline void skip_without(const char *program)
{
    char command[128];
    (void)snprintf(command, sizeof command, "%s --version >/dev/null 2>&1", program);
    if (!shell_succeeds(command))
        skip();
}

static inline struct image *must_open_image(const char *path)
{
    struct error err;
    struct image *image = image_open(path, &err);
    if (!image)
        fail_msg("%s", err.text);
    return image;
}

static inline int enter_scratch_folder(void **state)
{
    (void)state;
    char folder[] = "/tmp/racefuzz-binary-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) < 0)
        return -1;
    return setenv("SCRATCH", folder, 1) || setenv("FIXTURES", FIXTURES, 1);
}

static inline int remove_scratch_folder(void **state)
{
    (void)state;
    return chdir("/") < 0 || !shell_succeeds("rm -r \"${SCRATCH:?}\"");
}
