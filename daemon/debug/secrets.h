/* The variables whose values racefuzz keeps nowhere, and blanking them in a copy of memory. */
#pragma once

#include "daemon/trace/tracee.h"
#include "schedules/target.h"

struct secret {
    char *text; /* "K=V" */
    size_t len, name_len;
};

struct secrets {
    VEC(struct secret) list;
    size_t longest;
};

/* Those that the process began with, and those that the target's first process was given. */
void secrets_collect(struct secrets *secrets, const struct target *target,
                     const struct tracee *tracee);
/* Wherever a whole "K=V" stands, each byte of V becomes a star. */
void secrets_blank(const struct secrets *secrets, char *bytes, size_t len);
void secrets_free(struct secrets *secrets);
