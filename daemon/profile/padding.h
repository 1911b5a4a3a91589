/* Pads chosen functions in every process of a run, by a number of fillers for each instruction.
 * The padding can be taken out and put back while the program runs. */
#pragma once

#include "daemon/profile/marker.h"

typedef VEC(struct extent) extent_list;

struct padded {
    site_id site; /* of the function's start */
    double level; /* fillers for each instruction */
    /* It is left unpadded while the others are not, and may come to be so at any padding_show(). */
    bool is_resting, may_rest;
    bool is_refused;        /* it cannot be moved, or a way into it has no room for a door */
    uint32_t first_counter; /* of its steps, or 0 if blocks are not counted */
    uint64_t size;
    extent_list copies;   /* where code that stands for it lay, in the programs that have ended */
    struct marker marker; /* counts while it is unpadded */
};

struct padding {
    struct rewriter rewriter;
    struct padding_style style;
    bool counts_blocks; /* those that could have a marker; set it before the run */
    bool is_on;
    VEC(struct padded *) functions;
    uint32_t counters;
    struct harvest harvest; /* of the programs that have ended */
};

/* It starts on, with no functions. */
struct padding *padding_new(struct padding_style style);
void padding_free(struct padding *padding);
/* It must be the last of the observers. */
struct observer padding_observer(struct padding *padding);

/* A function is padded as soon as its module is loaded. Changes during the run take effect at
 * padding_refresh(). */
struct padded *padding_add(struct padding *padding, site_id function, double level);
/* Only while it is off. */
void padding_refresh(struct padding *padding);
void padding_show(struct padding *padding, bool is_on, bool are_all_stopped);

/* The function in any program that is still running, or NULL. */
const struct rewritten *padding_instance(const struct padding *padding,
                                         const struct padded *padded);
/* Adds `count` counters from `first` on, of all threads so far, to `sums`. */
void padding_read_counters(const struct padding *padding, uint32_t first, size_t count,
                           uint64_t *sums);
