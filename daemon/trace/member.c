#include "daemon/trace/member.h"

struct flush {
    struct member *member;
    const struct space *space;
};

void member_forget_program(struct member *member)
{
    VEC_FREE(&member->view.versions);
    VEC_FREE(&member->modules);
    *member = (struct member){ .tracee = member->tracee, .is_client = member->is_client };
}

void member_end(struct member *member)
{
    tracee_kill(&member->tracee);
    member_forget_program(member);
}

void member_fork(struct member *child, const struct member *parent, pid_t pid)
{
    *child = (struct member){ .tracee.pid = pid,
                              .view.version = parent->view.version,
                              .program = parent->program,
                              .program_bias = parent->program_bias,
                              .is_tool = parent->is_tool,
                              .is_started = true,
                              .is_client = parent->is_client,
                              .is_foreign = parent->is_foreign };
    VEC_ASSIGN(&child->view.versions, &parent->view.versions);
    VEC_ASSIGN(&child->modules, &parent->modules);
}

void member_note_mapped(struct member *member, const struct space *space,
                        const struct loaded *loaded, const struct code_pages *pages)
{
    if (member_module_at(member, space, loaded->start) != loaded)
        VEC_PUSH(&member->modules, (uint32_t)(loaded - space->modules.items));
    code_view_forget(&member->view, pages, loaded->start, loaded->end);
}

void member_note_unmapped(struct member *member, const struct space *space, remote_addr start,
                          remote_addr end)
{
    for (size_t i = member->modules.len; i-- > 0;) {
        const struct loaded *loaded = &space->modules.items[member->modules.items[i]];
        if (loaded->start < end && loaded->end > start)
            VEC_REMOVE(&member->modules, i);
    }
}

const struct loaded *member_module_at(const struct member *member, const struct space *space,
                                      remote_addr address)
{
    VEC_EACH(index, &member->modules)
        if (address >= space->modules.items[*index].start &&
            address < space->modules.items[*index].end)
            return &space->modules.items[*index];
    return NULL;
}

static bool has_page(void *context, remote_addr page)
{
    const struct flush *flush = context;
    VEC_EACH(index, &flush->member->modules) {
        const struct loaded *loaded = &flush->space->modules.items[*index];
        if (page + RF_PAGE > loaded->start && page < loaded->end)
            return true;
        if (loaded->veneers && page + RF_PAGE > loaded->start + RF_MIRROR_SHIFT &&
            page < loaded->veneers + RF_VENEER_SIZE)
            return true;
    }
    return false;
}

static bool write_code(void *context, remote_addr to, const void *from, size_t len,
                       struct error *err)
{
    return tracee_write(&((struct flush *)context)->member->tracee, to, from, len, err);
}

bool member_flush(struct member *member, const struct space *space, struct code_pages *pages,
                  struct error *err)
{
    struct code_writer writer = { &(struct flush){ member, space }, has_page, write_code };
    return !member->tracee.pid || !member->is_started ||
           code_pages_flush(pages, &member->view, &writer, err);
}
