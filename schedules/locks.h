/* Locks, recognised by how they behave and not by name: a word that a locked instruction takes from
 * zero, and that only the thread that did so sets back to zero. That covers glibc's, musl's and
 * Rust's mutexes and most spin locks, stripped or inlined. A wrong guess only misplaces a hold. */
#pragma once

#include "schedules/trace.h"

#define LOCKS_NONE UINT32_MAX

enum lock_role {
    LOCK_UNRELATED,
    LOCK_ACQUIRE,
    LOCK_RELEASE,
    LOCK_OTHER /* on a lock's word or beside it */
};

/* Events are named by their index in the trace. */
struct lock_note {
    uint64_t held;    /* one bit for each lock held, by a hash of its address */
    uint32_t section; /* the outermost acquire that it is within, or that it is itself */
    uint32_t release; /* for such an acquire: the event that ends the section */
    enum lock_role role;
};

/* A thread took one lock while it held another. */
struct nesting {
    uint64_t outer, inner;
    uint32_t acquire; /* of the inner */
};

struct locks {
    VEC(struct lock_note) notes;  /* one for each event */
    VEC(struct nesting) nestings; /* the first of each kind in each thread */
};

void locks_find(struct locks *locks, const struct trace *trace);
void locks_free(struct locks *locks);
