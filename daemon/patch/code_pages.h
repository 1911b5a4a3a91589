/* The pages of code that racefuzz changes in a target. Changes are made here and written out in a
 * batch, a system call for each page that differs, to the runner and, before it forks again, to the
 * template. */
#pragma once

#include "daemon/patch/space.h"

struct code_page;

struct code_pages {
    struct map by_address;
    VEC(struct code_page *) pages;
};

enum code_copy { CODE_OF_RUNNER, CODE_OF_TEMPLATE };

struct code_writer {
    void *context;
    bool (*write)(void *context, remote_addr to, const void *from, size_t len, struct error *err);
};

void code_pages_free(struct code_pages *pages);

/* Outside the module's file, as in its mirror, the bytes start as zeros. */
void code_pages_write(struct code_pages *pages, const struct loaded *loaded, remote_addr to,
                      const void *from, size_t len);
/* Puts back the bytes of the module's file. */
void code_pages_restore(struct code_pages *pages, const struct loaded *loaded, remote_addr start,
                        size_t len);
/* The range is no longer mapped. */
void code_pages_drop(struct code_pages *pages, remote_addr start, remote_addr end);

MUST_USE bool code_pages_flush(struct code_pages *pages, enum code_copy copy,
                               const struct code_writer *writer, struct error *err);
/* One process has just become a copy of the other. */
void code_pages_note_copied(struct code_pages *pages, enum code_copy to);
