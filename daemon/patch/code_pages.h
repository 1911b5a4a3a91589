/* The pages of code that racefuzz changes. Changes are made here, and written out in a batch to
 * each process that has the page mapped: one system call for each page that it has not seen. */
#pragma once

#include "daemon/patch/space.h"

struct code_page;

#define CODE_PAGES_RECENT 256

struct code_pages {
    struct map by_address;
    VEC(struct code_page *) pages;
    VEC(struct code_page *) touched;
    uint64_t version;                   /* of the whole */
    uint32_t recent[CODE_PAGES_RECENT]; /* a ring: the page that each version changed */
};

/* What one process has been given. All zero is nothing; a fork gets a copy. */
struct code_view {
    VEC(uint64_t) versions; /* of each page */
    uint64_t version;
    bool has_all; /* no page was left out at that version */
};

struct code_writer {
    void *context;
    bool (*has_page)(void *context, remote_addr page);
    bool (*write)(void *context, remote_addr to, const void *from, size_t len, struct error *err);
};

void code_pages_free(struct code_pages *pages);

/* Outside the module's file, as in its mirror, the bytes start as zeros. */
void code_pages_write(struct code_pages *pages, const struct loaded *loaded, remote_addr to,
                      const void *from, size_t len);
/* Puts back the bytes of the module's file. */
void code_pages_restore(struct code_pages *pages, const struct loaded *loaded, remote_addr start,
                        size_t len);

MUST_USE bool code_pages_flush(struct code_pages *pages, struct code_view *view,
                               const struct code_writer *writer, struct error *err);
/* The process has mapped this range anew. */
void code_view_forget(struct code_view *view, const struct code_pages *pages, remote_addr start,
                      remote_addr end);
