/* A thread is named by its place in the creation tree: T0 is the first thread, T2 its second
 * child, T2.1 the first child of that. The id spells the path out: a 1 bit, then each ordinal in
 * Elias gamma code. A path too long for 63 bits becomes a hash with the top bit set, named
 * "T#" and 16 hex digits. Freestanding: the agent uses it too. */
#pragma once

#include "schedules/base/mix.h"

typedef uint64_t thread_id;

#define THREAD_ANY ((thread_id)0) /* named "*" */
#define THREAD_MAIN ((thread_id)1)
#define THREAD_HASHED ((thread_id)1 << 63)

/* `ordinal` counts from 1. */
static inline thread_id thread_id_child(thread_id parent, uint32_t ordinal)
{
    int width = 2 * (31 - __builtin_clz(ordinal)) + 1;
    if (__builtin_clzll(parent) <= width)
        return mix_in(parent, ordinal) | THREAD_HASHED;
    return parent << width | ordinal;
}
