/* One real process of a guest: which modules it has mapped, and which patches it has been given. */
#pragma once

#include "daemon/patch/code_pages.h"
#include "daemon/trace/tracee.h"

struct member {
    struct tracee tracee;
    struct code_view view;
    const struct module *program;
    uint64_t program_bias;
    VEC(uint32_t) modules; /* indexes in the space */
    /* The file that its loader has just asked a place for, and will now map. */
    const struct module *loading;
    int loading_fd;
    bool is_started;          /* the agent has moved its modules into place */
    bool is_client;           /* or a descendant of it */
    bool is_foreign, is_tool; /* as in struct rf_launch */
};

/* Ends the process too. */
void member_end(struct member *member);
/* The process has exec'd. */
void member_forget_program(struct member *member);
/* `child` must be zeroed or ended. */
void member_fork(struct member *child, const struct member *parent, pid_t pid);

void member_note_mapped(struct member *member, const struct space *space,
                        const struct loaded *loaded, const struct code_pages *pages);
void member_note_unmapped(struct member *member, const struct space *space, remote_addr start,
                          remote_addr end);
/* NULL if it has no module's code there. */
const struct loaded *member_module_at(const struct member *member, const struct space *space,
                                      remote_addr address);
MUST_USE bool member_flush(struct member *member, const struct space *space,
                           struct code_pages *pages, struct error *err);
