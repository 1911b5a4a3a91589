/* A whole function, decoded and cut into blocks, so that it can run from a copy. A block ends at
 * every branch and call. The targets of jump tables are not known, and nothing relies on them. */
#pragma once

#include "daemon/patch/space.h"

struct routine_step {
    struct insn insn;
    bool is_leader;      /* of a block */
    bool is_target;      /* of a direct jump in this routine */
    bool is_entry;       /* known to be reached from outside, as by a call or a return */
    bool are_flags_live; /* before it */
    bool stays;          /* a call that is made from its original place; see doors.h */
    bool is_shortcut;    /* it branches straight into another routine's copy */
    /* Numbers for tally.h, or 0: of a leader's block, of a branch's way on when it is not taken,
     * and of an indirect jump or call. */
    uint32_t counter, onward_counter, pair_site;
};

struct routine {
    remote_addr start, end;
    remote_addr limit;    /* after any alignment padding */
    const uint8_t *bytes; /* the file's, up to `limit` */
    VEC(struct routine_step) steps;
    bool jumps_with_flags; /* its indirect jumps must keep them */
};

#define ROUTINE_NO_STEP SIZE_MAX

/* False if it cannot be moved, or might hold data. `routine` must be freed whatever the result. */
bool routine_decode(struct routine *routine, const struct loaded *loaded, remote_addr start,
                    remote_addr end);
/* The same for `len` bytes that belong to no module. They are borrowed. */
bool routine_decode_bytes(struct routine *routine, const uint8_t *bytes, size_t len,
                          remote_addr start);
void routine_free(struct routine *routine);
/* Whether this is the way back from a signal handler, which unwinders know by its bytes. Its entry
 * in the unwind tables begins a byte early. */
bool routine_is_sigreturn(const struct loaded *loaded, remote_addr start);
/* Does nothing unless a step begins there. */
void routine_add_entry(struct routine *routine, remote_addr address);

/* The step that begins at `address`, or has its lock prefix just before it. */
size_t routine_step_at(const struct routine *routine, remote_addr address);
/* One past the last step of the block that `index` is in. */
size_t routine_block_end(const struct routine *routine, size_t index);
size_t routine_leader(const struct routine *routine, size_t index);
/* The step before which the block that begins at `leader` is counted: where that is cheapest. */
size_t routine_counting_step(const struct routine *routine, size_t leader);
/* Appends the places that the routine's jump tables seem to lead to. It is only a hint. */
void routine_guess_tables(const struct routine *routine, const struct loaded *loaded,
                          address_list *targets);

static inline bool routine_covers(const struct routine *routine, remote_addr address)
{
    return address >= routine->start && address < routine->end;
}
