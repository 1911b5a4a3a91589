/* Runs whole functions of a live program from relocated copies: what counting and slowing share.
 * It gives each module an annex and each thread a sheet, sends a thread that traps to the copy,
 * shows signal handlers the original addresses, and changes code under running threads safely. */
#pragma once

#include "daemon/binary/source_map.h"
#include "daemon/profile/sheets.h"

/* One function of one program. */
struct rewritten {
    struct routine routine;
    struct annex *annex;
    door_list doors;
    struct routine_copy copy;
    const struct routine_copy *active; /* where its traps lead */
    uint8_t *text; /* what rewriter_publish() puts in its place, once it is touched */
    uint8_t *shown;
    bool *boundaries;
    bool is_touched;
    void *client;
};

typedef VEC(struct rewritten *) rewritten_list;

/* What one exec made, which its forks share. */
struct program {
    struct live_code *code;
    struct annex_reserve reserve;
    size_t modules_seen;
    rewritten_list functions; /* by address */
    rewritten_list touched;
    uint32_t threads;
    struct harvest harvest; /* of its threads that have ended */
    /* For an address: how often a thread came to its copy by a trap, less how often one was taken
     * from there and must trap to come back. */
    struct map arrivals;
    struct map traps; /* the same, but only for real traps and signals */
    void *client;
};

struct rewriter {
    /* Set by the client, and may be NULL. Its last thread has ended, and it is freed next. */
    void (*program_ends)(void *context, struct program *program);
    void *context;
    struct supervisor *supervisor;
    struct sheets sheets;
    VEC(struct program *) programs;
    VEC(struct program *) seats;      /* by the index of a thread's sheet */
    VEC(struct source_map *) sources; /* by the index of a module */
    uint32_t modules_left_out;        /* for want of room or of an agent */
};

/* Call it first for each notice, from the last of the observers. */
MUST_USE bool rewriter_notify(struct rewriter *rewriter, struct notice *notice, struct error *err);
/* After the run. Ends the programs that are left. */
void rewriter_free(struct rewriter *rewriter);

/* NULL if its program cannot be rewritten. */
struct program *rewriter_program_of(const struct rewriter *rewriter, const struct task *task);
/* NULL for the loader, and for code in no module. */
struct annex *rewriter_annex_at(const struct program *program, remote_addr address);
struct source_map *rewriter_source(struct rewriter *rewriter, const struct module *module);
/* Of the function around `address`: by the unwind tables or, without them, by its symbol. */
bool rewriter_bounds(struct rewriter *rewriter, const struct loaded *loaded, remote_addr address,
                     struct extent *bounds);

struct rewritten *rewriter_find(const struct program *program, remote_addr address);
/* Decodes a function. NULL if it cannot be moved. */
struct rewritten *rewriter_add(struct program *program, struct annex *annex, struct extent bounds);
/* Draws the doors to its copy into its `text`. */
void rewriter_draw(struct program *program, struct rewritten *function);
/* Puts the original bytes into its `text`. */
void rewriter_erase(struct program *program, struct rewritten *function);
/* Its `text` has changed. */
void rewriter_touch(struct program *program, struct rewritten *function);
/* Writes the touched functions to all the program's processes. That is three times quicker if every
 * thread is stopped. */
void rewriter_publish(struct rewriter *rewriter, struct program *program, bool are_all_stopped);

/* Takes a stopped thread to where it belongs now: the active copy if its place is a trap, and else
 * the original. */
void rewriter_settle(struct rewriter *rewriter, const struct task *task);
