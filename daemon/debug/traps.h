/* Breakpoints in a guest. A thread arrives at an instruction either in the original code or at the
 * start of a copy of it, before any probe, so each breakpoint is an int3 in all of those places.
 * They are there only while the guest runs freely. */
#pragma once

#include "daemon/trace/guest.h"

typedef VEC(struct member *) member_list;

struct trap {
    remote_addr where, address; /* the int3; the instruction that it stands for */
    uint8_t byte;
};

struct traps {
    VEC(struct trap) list; /* kept after they are lifted, since a hit may still be on its way */
    bool are_planted;
    size_t arrivals_seen;
};

/* Also makes up for new code, new processes and new patches. Call it after guest_flush(). */
void traps_plant(struct traps *traps, struct guest *guest, const member_list *members,
                 const address_list *addresses);
void traps_lift(struct traps *traps, struct guest *guest, const member_list *members);
/* The breakpoint that an int3 at `where` stands for, or 0. */
remote_addr traps_address(const struct traps *traps, remote_addr where);
/* The instruction at which a thread with this rip is just arriving, or 0 if it is between two. */
remote_addr traps_arrival(const struct guest *guest, const struct member *member, remote_addr rip);
void traps_free(struct traps *traps);
