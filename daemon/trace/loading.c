#include "daemon/trace/loading.h"

static const struct module *module_behind(struct guest *guest, const struct member *member, int fd)
{
    AUTO_FREE char *link = must_format("fd/%d", fd);
    AUTO_FREE char *path = tracee_read_link(&member->tracee, link);
    struct error ignored;
    return path ? catalog_open(guest->catalog, path, &ignored) : NULL;
}

remote_addr loading_place(struct guest *guest, struct member *member, int fd, uint64_t size)
{
    const struct module *module = fd < 0 ? NULL : module_behind(guest, member, fd);
    member->loading = module;
    member->loading_fd = fd;
    if (fd >= 0 && (!module || !image_is_position_independent(module->image)))
        return 0;
    return space_reserve(&guest->space, module, size);
}

struct loaded *loading_add(struct guest *guest, struct member *member, const struct module *module,
                           uint64_t bias)
{
    size_t known = guest->space.modules.len;
    struct loaded *loaded = space_add_module(&guest->space, module, bias);
    if (guest->space.modules.len > known)
        patcher_note_loaded(guest->patcher, loaded);
    if (loaded)
        member_note_mapped(member, &guest->space, loaded, patcher_pages(guest->patcher));
    return loaded;
}

void loading_note_mapped(struct guest *guest, struct member *member, remote_addr address, int fd,
                         uint64_t file_offset)
{
    const struct module *module = TAKE_PTR(member->loading);
    const struct loaded *known = space_module_at(&guest->space, address + RF_PAGE - 1);
    if (member->loading_fd != fd || !known || known->module != module)
        module = module_behind(guest, member, fd);
    const struct image_segment *segment;
    for (unsigned i = 0; module && (segment = image_segment(module->image, i)); i++)
        if (segment->executable && segment->file_offset / RF_PAGE * RF_PAGE == file_offset)
            loading_add(guest, member, module, address - segment->address / RF_PAGE * RF_PAGE);
}
