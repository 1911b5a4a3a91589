/* A routine relocated into a near cache, with counters and padding in its blocks. A copy stays
 * right for ever, whatever is later written over the original. */
#pragma once

#include "daemon/patch/filler.h"
#include "daemon/patch/routine.h"

/* Of a function that is worth offering as a callee. */
#define ROUTINE_COPY_SMALL_BYTES 128

struct padding_level {
    struct padding_style style;
    double per_instruction;
};

struct copy_order {
    size_t first, end; /* of the routine's steps */
    struct padding_level padding;
    bool counts_only_first; /* of the blocks; otherwise all that have a counter */
    /* Where a jump or call out of the routine should go instead, or 0. May be NULL. */
    remote_addr (*shortcut)(void *context, remote_addr target);
    /* The routine that begins at `target`, if a call of it may run from a further copy inside this
     * one, with the same counters. May be NULL, and may give NULL. */
    const struct routine *(*callee)(void *context, remote_addr target);
    void *context;
};

struct routine_copy {
    size_t first;
    address_list places; /* of the steps from `first` on */
};

/* False, with `copy` unchanged, if the cache is too full. Otherwise `copy` is overwritten. */
bool routine_copy_make(struct routine_copy *copy, struct cache *cache,
                       const struct routine *routine, const struct copy_order *order);
void routine_copy_free(struct routine_copy *copy);

/* 0 if it does not have that step. */
static inline remote_addr routine_copy_place(const struct routine_copy *copy, size_t step)
{
    return step - copy->first < copy->places.len ? copy->places.items[step - copy->first] : 0;
}
