/* What a program says on standard error as it fails: glibc's, C++'s, Rust's and Go's messages, and
 * the sanitizers'. They tell an assertion from heap damage, and name what was asserted. */
#pragma once

#include "schedules/finding.h"

struct last_words {
    enum failure_kind kind; /* FAILURE_NONE if nothing known was said */
    char *message;          /* one line, for the caller to free */
    uint64_t identity;      /* the same whenever the same check fails */
};

struct last_words last_words_find(const char *text);
