/* What a program says as it fails: glibc's, C++'s, Rust's and Go's messages, the sanitizers' and
 * test harnesses'. They tell an assertion from heap damage, and name what was asserted. */
#pragma once

#include "schedules/finding.h"

struct last_words {
    enum failure_kind kind; /* FAILURE_NONE if nothing known was said */
    char *message;          /* one line, for the caller to free */
    uint64_t identity;      /* the same whenever the same check fails */
    bool names_place;       /* so the identity is enough, wherever the process then ended */
    bool wants_place; /* the message does not say where, and the failing thread's stack does */
};

/* `status` is the exit status, or LAST_WORDS_ABORTED: words count only if the process ended in the
 * way that goes with them. */
#define LAST_WORDS_ABORTED (-1)
struct last_words last_words_find(const char *errors, const char *output, int status);
/* The name of a sanitizer that says it cannot share the address space, or NULL. */
const char *last_words_find_misfit(const char *errors);
