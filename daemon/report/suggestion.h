/* Finds the name that a mistyped word was probably meant to be. */
#pragma once

#include <stddef.h>

/* Start with only `typed` set, and offer every valid name. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while no name is close enough */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
