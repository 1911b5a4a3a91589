/* The variables whose values racefuzz keeps nowhere, and blanking them in a copy of memory. */
#pragma once

#include "daemon/trace/tracee.h"
#include "schedules/target.h"

struct unstored_variable {
    char *text; /* "K=V" */
    size_t len, name_len;
    bool is_credential;
};

struct unstored {
    VEC(struct unstored_variable) list;
    size_t longest;
};

/* Those that the process began with, and those that the target's first process was given. */
void unstored_collect(struct unstored *unstored, const struct target *target,
                      const struct tracee *tracee);
/* Wherever a whole "K=V" stands, each byte of V becomes a star. A credential's does without "K=".
 */
void unstored_blank(const struct unstored *unstored, char *bytes, size_t len);
void unstored_free(struct unstored *unstored);
