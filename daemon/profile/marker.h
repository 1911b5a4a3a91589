/* A counter in one block of a function that otherwise runs as it is. How fast it goes up tells how
 * fast the program gets on, padded or not, for the same block is counted in the padded copy. */
#pragma once

#include "daemon/profile/rewriter.h"

enum marker_kind {
    MARKER_NONE,
    MARKER_CALL,  /* the block's call goes by way of the counter */
    MARKER_BLOCK, /* the block runs from a copy */
    MARKER_LOOP,  /* so does the whole of the small loop that it begins */
};

struct marker {
    enum marker_kind kind;
    size_t leader;
    double cost_ns; /* that it is thought to add, each time */
};

/* What has been emitted for a function's marker. All zero is nothing. */
struct marker_code {
    struct marker marker;
    struct routine_copy copy;
    remote_addr stub;
};

enum marker_kind marker_kind_at(const struct rewritten *function, size_t leader);

struct marker_choice {
    struct marker busiest;  /* of those within the budget */
    struct marker cheapest; /* of those that are busy enough to tell anything */
    double cheapest_ns;
    bool is_current_too_dear;
};

/* `counts` are by step, for a time in which the function is thought to have needed `native_ns`.
 * The `current` one has the benefit of the doubt. */
struct marker_choice marker_choose(const struct rewritten *function, struct marker current,
                                   const uint64_t *counts, double native_ns, uint64_t least_count);

/* Writes it over the original bytes in `text`. */
void marker_draw(uint8_t *text, struct marker_code *code, struct marker marker,
                 const struct rewritten *function);
void marker_code_free(struct marker_code *code);
